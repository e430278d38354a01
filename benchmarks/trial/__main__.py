"""Runs every pattern on a real model, and rewrites that model's table in docs/real-models.md.

Each run has a store of its own while it lasts, and leaves a JSON record. So the same command carries on after a stop,
and deleting a record has that run made again.
"""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks.real import GRANITE, PAGE, PATIENCE, RUNS, folder_of, publish
from benchmarks.trial.patterns import PATTERNS, votes
from benchmarks.trial.record import Record, record
from benchmarks.trial.tasks import SETS
from folkmoot import FolkmootError, Model


def cases(folder, task_set, name):
    """Each task of a pattern, with the path of its record."""
    tasks = SETS[task_set][PATTERNS[name].tasks]
    return [(task, folder / task_set / f"{name}-{number}.json") for number, task in enumerate(tasks, 1)]


async def run_one(pattern, model, task, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    kept = await record(pattern.team(model, task), task.text, path.with_suffix(".db"))
    path.with_suffix(".partial").write_text(kept.model_dump_json(indent=2), "utf-8")
    path.with_suffix(".partial").replace(path)
    for store_file in path.parent.glob(f"{path.stem}.db*"):
        store_file.unlink()
    print(f"{path.stem}: {'; '.join(pattern.judge(kept, task)) or 'right'}", flush=True)


async def run_missing(model, folder, task_set, names, concurrency):
    slots = asyncio.Semaphore(concurrency)

    async def run_pattern(name):
        """Its tasks go in turn, so that each finds the team's instructions in the model's cache."""
        async with slots:
            for task, path in cases(folder, task_set, name):
                if not path.exists():
                    await run_one(PATTERNS[name], model, task, path)

    await asyncio.gather(*map(run_pattern, dict.fromkeys(names)))


def judged(folder, task_set, name):
    """The finished runs of a pattern, each with whether it ended rightly."""
    finished = [(task, path) for task, path in cases(folder, task_set, name) if path.exists()]
    runs = [(task, Record.model_validate_json(path.read_bytes())) for task, path in finished]
    return [(run, not list(PATTERNS[name].judge(run, task))) for task, run in runs]


def column(folder, task_set):
    """A set's cell for each pattern, for all of them, and for the votes."""

    def share(part, whole):
        return f"{part} of {whole}" if whole else "not run"

    runs = {name: judged(folder, task_set, name) for name in PATTERNS}
    verdicts = [[is_right for _, is_right in of_pattern] for of_pattern in runs.values()]
    verdicts.append([verdict for of_pattern in verdicts for verdict in of_pattern])
    ballots = [votes(run) for run, _ in runs["vote"]]
    votes_read = share(sum(read for read, _ in ballots), sum(due for _, due in ballots))
    return [*(share(sum(some), len(some)) for some in verdicts), votes_read]


def table(model_name, folder):
    titles = [*(pattern.title for pattern in PATTERNS.values()), "**All runs**", "Votes that were read"]
    rows = zip(titles, *(column(folder, task_set) for task_set in SETS), strict=True)
    head = [(f"`{model_name}`", "Tuning tasks", "Held-out tasks"), ("---", "---:", "---:")]
    return "\n".join(f"| {' | '.join(row)} |" for row in [*head, *rows])


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trial", description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", help=f"any of {', '.join(PATTERNS)}; all by default")
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--tasks", choices=SETS, default="tuning")
    parser.add_argument("--concurrency", type=int, default=1, help="patterns at once, if the model can take several")
    parser.add_argument("--runs", type=Path, default=RUNS / "trial", help="the folder for the records")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page that gets the table")
    parser.add_argument("--table-only", action="store_true", help="judge the records that there are, and run nothing")
    options = parser.parse_args(arguments)
    if unknown := set(options.patterns) - set(PATTERNS):
        parser.error(f"no pattern is called {', '.join(unknown)}; choose from {', '.join(PATTERNS)}")
    if options.concurrency < 1:
        parser.error("--concurrency must be at least 1")

    folder = folder_of(options.runs, options.model)
    try:
        if not options.table_only:
            model = Model(options.model, timeout=PATIENCE)
            names = options.patterns or list(PATTERNS)
            asyncio.run(run_missing(model, folder, options.tasks, names, options.concurrency))
    except (FolkmootError, KeyboardInterrupt) as error:
        sys.exit(f"{error}\nThe trial is unfinished. The same command carries on from here.")
    figures = table(options.model, folder)
    publish(options.page, "trial", options.model, figures)
    print(f"\n{figures}\n\nWhat the model wrote is in {folder}")


if __name__ == "__main__":
    main()
