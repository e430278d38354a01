"""The stores that are kept for each format: opening a copy, and saying what a run in one holds or comes to.

`stores/format-N/` has a store of runs and a store of actors, each as a SQLite file and as a PostgreSQL dump. Beside
each is a JSON file of what the code that wrote it made of it. `write_stores.py` writes them all.
"""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import psycopg
import pytest

import folkmoot
from tests.durability.scenarios import SCENARIOS, World, finish, gather

STORES = Path(__file__).parent / "stores"
BACKENDS = ("sqlite", "postgres")
FORMATS = sorted(int(folder.name.removeprefix("format-")) for folder in STORES.glob("format-*") if folder.is_dir())


def folder_of(version):
    return STORES / f"format-{version}"


def expected(version, backend="sqlite", name="runs"):
    recorded = json.loads((folder_of(version) / f"{name}-{backend}.json").read_text(encoding="utf-8"))
    if (version, name) == (1, "runs"):
        for run_id in ("autogen_classic--budget", "autogen_classic--killed-in-call"):
            # That release left the last message of a classic chat in an async step out of the transcript.
            recorded[run_id]["resumed"]["messages"].append(["writer", "Light tea.", None, 0])
    return recorded


@pytest.fixture
def kept_store(request, tmp_path):
    """`kept_store(version, backend)` gives the path or URL of a copy. Import the PostgreSQL fixtures with it."""

    def copy(version, backend="sqlite", name="runs"):
        if backend == "sqlite":
            return str(shutil.copy(folder_of(version) / f"{name}.sqlite", tmp_path))
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url) as db:
            db.execute((folder_of(version) / f"{name}.sql").read_bytes())
        return url

    return copy


def summary(result):
    """A result as short JSON. It names its fields, so that a later release may add others."""
    fields, usage, agreement = result.to_dict(), result.usage, result.agreement
    return {
        "stop": [result.stop.reason, result.stop.by],
        "output": fields["output"],
        "messages": [[one["speaker"], one["text"], one["data"], len(one["images"])] for one in fields["messages"]],
        "pending": [[one.id, one.kind, one.about] for one in result.pending],
        "agreement": agreement
        and [agreement.reached, fields["agreement"]["answer"], list(agreement.agreed), agreement.objections],
        "usage": [usage.requests, usage.input_tokens, usage.output_tokens, usage.tool_calls, round(usage.usd, 9)],
        "requests": {name: one.requests for name, one in sorted(usage.by_agent.items())},
    }


def files_here():
    return {str(path): path.read_text() for path in sorted(Path("work").rglob("*")) if path.is_file()}


async def resume(run_id, kept, store, world=None, **options):
    """Carry a kept run on to its end, in the world as it was left. Return what came of that, as JSON."""
    world = world or World(kept["acts"])
    program = SCENARIOS[run_id.partition("--")[0]]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, text in kept["files"].items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        budget = folkmoot.Budget(requests=100)
        result, questions = await finish(program, world, store=store, run_id=run_id, budget=budget, **options)
        new_acts = Counter(world.acts[len(kept["acts"]) :])
        outcome = summary(result)
        if program is gather:  # whose branches speak in any order
            outcome["messages"].sort()
        return outcome | {"acts": sorted(new_acts.elements()), "questions": questions, "files": files_here()}
