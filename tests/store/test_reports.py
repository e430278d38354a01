"""Labels, `list_runs`, `spend` and `delete`, on SQLite and on PostgreSQL."""

import csv
import io
import json
import random
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from click.testing import CliRunner

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, Memory, RunLocked, Usage, step
from folkmoot.cli import main
from folkmoot.run.manage import on_store
from folkmoot.store import Store, open_store
from folkmoot.store.sql import Sql
from folkmoot.testing import ScriptedModel, call


def look() -> str:
    """Look around."""
    return "Fog."


def talk(place, run_id, task="Talk.", **options):
    writer = Agent("writer", ScriptedModel([call("look"), f"About {task}"], price=(1, 2)), tools=[look])
    chat = Chat([writer, Agent("critic", ScriptedModel(["Fine."], price=(3, 4)))], max_turns=2)
    return chat.run_sync(task, store=place, run_id=run_id, **options)


def totals(*usages):
    total = Usage()
    for usage in usages:
        total.add(replace(usage, by_agent={}, by_model={}))
    return total


def ids(place, **tests):
    return [run.id for run in folkmoot.list_runs(store=place, **tests)]


def command(place, *arguments):
    return CliRunner().invoke(main, [*arguments, "--store", str(place)])


def test_runs_are_listed_and_billed_by_their_labels_without_reading_a_journal(place, monkeypatch):
    one, two = (talk(place, run_id, labels={"customer": "7", "plan": run_id}).usage for run_id in ("one", "two"))
    plain = talk(place, "plain").usage
    with pytest.raises(BudgetExceeded) as stopped:
        talk(place, "short", labels={"customer": "8"}, budget=Budget(requests=1))
    short = stopped.value.result.usage
    monkeypatch.delattr(Store, "read")

    assert ids(place) == ["short", "plain", "two", "one"]
    assert ids(place, labels={"customer": "7"}, limit=1) == ["two"]
    assert ids(place, status="budget") == ["short"]
    assert ids(place, since=datetime.now(UTC) + timedelta(hours=1)) == []
    assert folkmoot.list_runs(store=place, since=timedelta(days=1))[-1].labels == {"customer": "7", "plan": "one"}
    assert folkmoot.spend(store=place) == {(): totals(one, two, plain, short)}
    assert folkmoot.spend(store=place, by=["customer", "team"]) == {
        (None, "chat"): totals(plain),
        ("7", "chat"): totals(one, two),
        ("8", "chat"): totals(short),
    }
    assert folkmoot.spend(store=place, by=["agent"], labels={"plan": "one"}) == {
        (agent,): usage for agent, usage in one.by_agent.items()
    }
    assert folkmoot.spend(store=place, by=["model"], since=datetime.now(UTC) + timedelta(hours=2)) == {}


def test_a_call_is_billed_to_the_day_in_utc_on_which_it_was_made(place, monkeypatch):
    late = datetime(2026, 3, 1, 23, 59, 59, tzinfo=UTC)
    with monkeypatch.context() as clock, suppress(BudgetExceeded):
        clock.setattr("time.time", late.timestamp)
        talk(place, "r", budget=Budget(requests=2))
    with monkeypatch.context() as clock:
        clock.setattr("time.time", lambda: late.timestamp() + 2)
        talk(place, "r", budget=Budget(requests=3))

    by_day = folkmoot.spend(store=place, by="day")

    assert {day: usage.requests for (day,), usage in by_day.items()} == {"2026-03-01": 2, "2026-03-02": 1}
    assert folkmoot.spend(store=place, since=late.date() + timedelta(days=1))[()].requests == 1


def test_resumes_and_forks_keep_labels_and_a_fork_is_billed_only_for_its_own_calls(place):
    with suppress(BudgetExceeded):
        talk(place, "r", labels={"customer": "7", "plan": "free"}, budget=Budget(requests=2))
    first = talk(place, "r", labels={"plan": "pro"}, budget=Budget(requests=9))
    copy = talk(place, folkmoot.fork("r", at=1, store=place), budget=Budget(requests=9))

    assert [run.labels for run in folkmoot.list_runs(store=place)] == [{"customer": "7", "plan": "pro"}] * 2
    assert copy.usage.requests == 1
    assert folkmoot.spend(store=place, by=["plan"]) == {("pro",): totals(first.usage, copy.usage)}


def test_a_crashed_run_is_listed_as_that_with_its_lost_call(place):
    talk(place, "done")
    usage = talk(place, "r").usage
    crash = Sql("UPDATE runs SET status = 'running', requests = 0 WHERE id = 'r'")
    on_store(place, lambda store: store.transact(crash))

    assert [(run.id, run.requests) for run in folkmoot.list_runs(store=place, status="crashed")] == [
        ("r", usage.requests)
    ]
    assert ids(place, status="running") == []


def test_an_unknown_price_makes_only_its_own_groups_cost_unknown(tmp_path):
    talk(tmp_path / "runs.db", "priced")
    Agent("free", ScriptedModel(["Hi."])).run_sync("Hi.", store=tmp_path / "runs.db")

    groups = folkmoot.spend(store=tmp_path / "runs.db", by=["team"])

    assert groups["free",].usd is None
    assert groups["chat",].usd > 0


def test_an_old_store_is_listed_and_billed_as_it_will_be_once_migrated(old):
    def reports():
        return (
            folkmoot.list_runs(store=old.place),
            folkmoot.list_runs(store=old.place, labels={"customer": "7"}),
            folkmoot.spend(store=old.place, by=["day", "agent", "model", "team", "customer"]),
        )

    before = reports()

    assert (old.format, sum(usage.requests for usage in before[2].values())) == (1, 22)
    command(old.place, "migrate")
    assert reports() == before


@pytest.mark.parametrize(
    "labels", [{"customer": 7}, {7: "x"}, {"": "x"}, {"a": ""}, {"a": "\0"}, {"a": "\ud800"}, {"a": "x" * 501}, ["a"]]
)
def test_a_label_that_is_not_a_line_of_text_is_refused_before_any_call(labels):
    model = ScriptedModel(["Hi."])

    with pytest.raises(ConfigError, match="label"):
        Agent("a", model).run_sync("Hi.", labels=labels)

    assert not model.requests


@pytest.mark.parametrize(
    ("report", "problem"),
    [
        (lambda **store: folkmoot.list_runs(status="wating", **store), 'Did you mean "waiting"'),
        (lambda **store: folkmoot.list_runs(limit=0, **store), "limit must be"),
        (lambda **store: folkmoot.spend(since="yesterday", **store), "since is a datetime"),
        (lambda **store: folkmoot.spend(by=[7], **store), "label's name"),
        (lambda **store: folkmoot.delete(**store), "Say what to delete"),
        (lambda **store: folkmoot.delete(labels={}, **store), "Say what to delete"),
        (lambda **store: folkmoot.delete(run_id="", **store), "run id"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, report, problem):
    talk(tmp_path / "runs.db", "r")

    with pytest.raises(ConfigError, match=problem):
        report(store=tmp_path / "runs.db")

    assert ids(tmp_path / "runs.db") == ["r"]


def test_a_step_that_takes_labels_itself_still_gets_them():
    @step
    def tag(labels: list[str]) -> list[str]:
        return labels

    assert tag.run_sync(labels=["a"]).output == ["a"]


def test_the_spend_command_prints_a_table_json_or_csv_with_no_formula(tmp_path):
    place = tmp_path / "runs.db"
    usage = talk(place, "r", labels={"customer": "=1+1"}).usage
    talk(place, "other")

    table = command(place, "spend", "--by", "customer").output.splitlines()
    [as_json] = json.loads(command(place, "spend", "--by", "team", "--label", "customer==1+1", "--json").output)
    as_csv = list(csv.DictReader(io.StringIO(command(place, "spend", "--by", "customer,day", "--csv").output)))

    assert [line.split()[:3] for line in table[1:]] == [["(none)", "3", "1"], ["=1+1", "3", "1"], ["total", "6", "2"]]
    assert (as_json["by"], as_json["usd"]) == ({"team": "chat"}, usage.usd)
    assert [(row["customer"], row["tokens"]) for row in as_csv] == [
        ("", str(usage.tokens)),
        ("'=1+1", str(usage.tokens)),
    ]
    assert 'has a label "modle". Did you mean "model"?' in command(place, "spend", "--by", "day,modle").stderr
    assert "No spend matches" in command(place, "spend", "--since", "2999-01-01").output
    assert command(place, "spend", "--label", "customer=").exit_code == 2
    assert (
        json.loads(command(place, "runs", "--label", "customer==1+1", "--since", "1h", "--json").output)[0]["id"] == "r"
    )


def test_the_spend_table_lines_up_names_of_any_script_and_keeps_each_on_one_line(tmp_path):
    place = tmp_path / "runs.db"
    for number, customer in enumerate(["[red]a", "茶屋", "z" * 100]):
        talk(place, f"r{number}", labels={"customer": customer})
    Agent("two\nlines\x1b", ScriptedModel(["Yes."])).run_sync("Go.", store=place)

    heading, _, marked, long, wide, total = command(place, "spend", "--by", "customer").output.splitlines()

    assert [line.split()[0] for line in (marked, long, wide)] == ["[red]a", "z" * 100, "茶屋"]
    assert len(heading) == len(marked) == len(wide) + 2 == len(total) == len(long) - 40
    assert "\ntwo lines\ufffd " in command(place, "spend", "--by", "team").output


def everything_in(place):
    if not isinstance(place, str):
        return b"".join(file.read_bytes() for file in place.parent.glob(f"{place.name}*")).decode("latin-1").lower()
    with psycopg.connect(place) as db:
        tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'folkmoot'").fetchall()
        return str([db.execute(f"SELECT * FROM folkmoot.{name}").fetchall() for (name,) in tables]).lower()


async def test_a_deleted_customers_text_is_nowhere_in_the_store(place):
    chance, kept = random.Random(1), []
    async with open_store(place) as store:  # as a server would have it, so that the WAL file stays
        if not isinstance(place, str):
            await store.select("PRAGMA secure_delete = OFF")  # which some builds of SQLite turn on
        for number in range(12):
            who = chance.choice(["zebulon", "yolanda"])
            task = f"{who} " * chance.choice([1, 100, 10_000])
            await Agent("a", ScriptedModel([f"Dear {who}."])).run(
                task, store=store, run_id=f"r{number}", labels={"who": who}
            )
            kept += [f"r{number}"] * (who == "yolanda")
        assert "zebulon" in everything_in(place)

        assert folkmoot.delete(store=place, labels={"who": "zebulon"}) == 12 - len(kept)

        assert "zebulon" not in everything_in(place)
        assert {folkmoot.load(run_id, store=place).output for run_id in kept} == {"Dear yolanda."}


def test_deleting_a_run_takes_its_forks_even_past_one_that_was_pruned(place):
    talk(place, "r", "Zebulon's secret.")
    talk(place, "other")
    talk(place, folkmoot.fork("r", at=1, store=place, new_run_id="child"), "Zebulon's secret.")
    for parent, child in (("child", "grandchild"), ("grandchild", "last"), ("r", "spare")):
        folkmoot.fork(parent, at=1, store=place, new_run_id=child)
    on_store(place, lambda store: prune_one(store, "child"))

    assert command(place, "delete", "spare").output == "Deleted 1 run.\n"
    assert folkmoot.delete(store=place, run_id="r") == 3

    assert ids(place) == ["other"]
    assert "zebulon" not in everything_in(place)
    assert folkmoot.delete(store=place, run_id="r") == 0


def test_deleting_a_run_takes_back_what_it_added_to_a_named_memory(place):
    def remember(run_id, fact):
        model = ScriptedModel([call("remember", fact=fact), "Noted."])
        chat = Chat([Agent("a", model)], memory=Memory(name="diet", writers=["a"]), max_turns=1)
        chat.run_sync("Go.", store=place, run_id=run_id)
        return model.requests[0].instructions

    remember("kept", "No beef.")
    remember("gone", "Zebulon is vegan.")

    folkmoot.delete(store=place, run_id="gone")

    assert "zebulon" not in everything_in(place)
    assert "No beef." in remember("later", "No pork.")


async def prune_one(store, run_id):
    assert await store.delete(await store.find(run_id))


def test_nothing_is_deleted_while_one_of_the_runs_is_running(place):
    talk(place, "done", labels={"customer": "7"})

    @step
    def forget() -> None:
        with pytest.raises(RunLocked, match='"live" is running'):
            folkmoot.delete(store=place, labels={"customer": "7"})

    forget.run_sync(store=place, run_id="live", labels={"customer": "7"})

    assert ids(place) == ["live", "done"]


def test_a_reader_that_keeps_deleted_text_in_the_wal_file_is_reported(tmp_path, monkeypatch):
    place = tmp_path / "runs.db"
    talk(place, "r", "Zebulon's secret.")
    monkeypatch.setattr("folkmoot.store.sqlite.LOCK_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(place, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM runs").fetchall()
        with pytest.raises(folkmoot.StoreError, match="same delete again"):
            folkmoot.delete(store=place, run_id="r")
        reader.execute("COMMIT")

        assert folkmoot.delete(store=place, run_id="r") == 0
        assert "zebulon" not in everything_in(place)
