"""Every run that a release stored still opens as it did then, and resumes to the same end with nothing repeated."""

from collections import Counter
from pathlib import Path

import psycopg
import pytest

import folkmoot
from tests.durability import kept
from tests.durability.scenarios import SCENARIOS

every_format = pytest.mark.parametrize("version", kept.FORMATS)
every_backend = pytest.mark.parametrize("backend", kept.BACKENDS)
KEPT_SCENARIOS = sorted(
    {(version, run_id.partition("--")[0]) for version in kept.FORMATS for run_id in kept.expected(version)}
)


def assert_all_open(runs, store):
    for run_id, run in runs.items():
        assert kept.summary(folkmoot.load(run_id, store=store)) == run["stored"], run_id


async def assert_resume(runs, store, names):
    for run_id, run in runs.items():
        if run_id.partition("--")[0] in names:
            assert await kept.resume(run_id, run, store) == run["resumed"], run_id


def contents(store):
    if "://" not in store:
        return {path.name: path.read_bytes() for path in Path(store).parent.iterdir()}
    with psycopg.connect(store) as db:
        tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'folkmoot'").fetchall()
        return {name: db.execute(f"SELECT * FROM folkmoot.{name}").fetchall() for (name,) in tables}


@every_format
@every_backend
def test_a_store_opens_whole_and_reading_changes_nothing(version, backend, kept_store):
    store = kept_store(version, backend)
    before = contents(store)

    assert_all_open(kept.expected(version, backend), store)

    assert contents(store) == before


@every_format
@every_backend
def test_it_still_opens_whole_once_it_has_been_written_to(version, backend, kept_store):
    store = kept_store(version, backend)

    folkmoot.Chat([lambda messages: "Hello."], max_turns=1).run_sync("Greet.", store=store, run_id="new")

    assert_all_open(kept.expected(version, backend), store)


@pytest.mark.parametrize(("version", "name"), KEPT_SCENARIOS)
async def test_a_run_in_sqlite_resumes_as_it_did_when_it_was_written(version, name, kept_store):
    await assert_resume(kept.expected(version), kept_store(version), [name])


@every_format
async def test_every_run_in_postgres_resumes_as_it_did_when_it_was_written(version, kept_store):
    await assert_resume(kept.expected(version, "postgres"), kept_store(version, "postgres"), SCENARIOS)


@every_format
@every_backend
def test_what_is_expected_of_a_resume_repeats_nothing(version, backend):
    """The tests above compare with the recorded outcomes, so those must be right themselves."""
    runs = kept.expected(version, backend)
    for run_id, run in runs.items():
        name, _, stop = run_id.partition("--")
        unbroken, resumed = runs[f"{name}--finished"], run["resumed"]
        acts = Counter(run["acts"] + resumed["acts"])
        was_killed = run["stored"]["stop"] != resumed["stop"]  # a later format may end before the first effect
        if stop == "killed-after-effect" and was_killed and "in_doubt" not in resumed["questions"]:
            first_effect = next(act for act in run["acts"] if act.startswith("effect"))
            acts[first_effect] -= 1  # it was in a step, and one that has not finished runs again
        assert acts == Counter(unbroken["acts"]), run_id
        for part in ("stop", "output", "agreement", "files"):
            assert resumed[part] == unbroken["resumed"][part], run_id
