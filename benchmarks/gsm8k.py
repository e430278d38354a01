"""Measures what a team is worth on GSM8K, and rewrites the model's table in docs/real-models.md.

Every reply is kept in a file as it arrives, so the same command carries on after a stop. The rows share three drafts of
each problem, which spares the model, and keeps the luck of sampling out of the differences between them.
"""

import argparse
import asyncio
import json
import re
import sys
from pathlib import Path

from benchmarks.real import GRANITE, PAGE, PATIENCE, RUNS, folder_of, publish
from folkmoot import Agent, Chat, FolkmootError, Model, stop
from folkmoot.cli.chance import differences, interval
from folkmoot.models import Item, Reply, Request, Tokens
from folkmoot.teamfile.tasks import read_tasks
from folkmoot.testing import ScriptedModel
from folkmoot.values import fingerprint

INSTRUCTIONS = 'Solve the problem in a few short steps. End with a line that has only "Answer:" and the number.'
SOLVERS = ("ada", "ben", "cy")
TEMPERATURE = 0.8  # drafts that can't differ would leave nothing to vote on
ONE, VOTE = "One agent", "A vote of three"
DRAFTS_ONLY = {
    ONE: None,
    VOTE: {"opening": "parallel", "max_turns": 3},
    "`as_needed`": {"opening": "as_needed", "max_turns": 3},
}
WITH_DISCUSSION = {
    "Three drafts, then discussion": {"opening": "parallel", "max_turns": 6},
    "`as_needed`, then discussion": {"opening": "as_needed", "max_turns": 6},
}
_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def number_in(text):
    """The first number after the last "Answer:", or else the last number of all."""
    *before, after = re.split(r"(?i)answer\W{0,2}:", text)
    numbers = _NUMBER.findall(after)[:1] if before else []
    numbers = numbers or _NUMBER.findall(text)[-1:]
    return float(numbers[0].replace(",", "")) if numbers else None


class Replies:
    """The model's replies, each asked for once and then read from a file."""

    def __init__(self, model, path):
        self.model, self.path = model, path
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        self.kept = {entry["key"]: entry for entry in map(json.loads, lines)}

    async def to(self, solver, request):
        key = fingerprint(solver, request.instructions, [item.text for item in request.items])
        if key not in self.kept:
            reply = await self.model.complete(request)
            self.kept[key] = {"key": key, "text": reply.text, "tokens": reply.tokens[:2]}
            with self.path.open("a", encoding="utf-8") as file:
                print(json.dumps(self.kept[key]), file=file)
        return Reply(self.kept[key]["text"], tokens=Tokens(*self.kept[key]["tokens"]))


def solver(name, problem, replies):
    """An agent whose first reply is its shared draft. Any later one is the model's, to the chat's own prompt."""

    async def answer(request):
        is_draft = len(model.requests) == 1
        instructions, items = (
            (INSTRUCTIONS, [Item("user", problem)]) if is_draft else (request.instructions, request.items)
        )
        return await replies.to(name, Request(instructions, items, max_output_tokens=replies.model.max_output_tokens))

    model = ScriptedModel(answer, timeout=PATIENCE)
    return Agent(name, model, instructions=INSTRUCTIONS)


async def solve(task, settings, replies):
    """Whether the answer was right, and the tokens that it took."""
    solvers = [solver(name, task.text, replies) for name in SOLVERS]
    if settings is None:
        result = await solvers[0].run(task.text)
        answer = number_in(result.output)
    else:
        two_alike = stop.consensus(key=lambda message: number_in(message.text), quorum=2)
        result = await Chat(solvers, until=two_alike, **settings).run(task.text)
        answer = result.agreement and result.agreement.answer
    return answer == number_in(task.expected), result.usage.tokens


async def measure(tasks, rows, replies, concurrency):
    slots = asyncio.Semaphore(concurrency)

    async def solve_each_way(task):
        async with slots:
            return [await solve(task, settings, replies) for settings in rows.values()]

    by_task = await asyncio.gather(*map(solve_each_way, tasks))
    return dict(zip(rows, zip(*by_task, strict=True), strict=True))


def table(model_name, outcomes):
    marks = {row: dict(enumerate(right for right, _ in solved)) for row, solved in outcomes.items()}
    against_one = {one.policy: one for one in differences(marks, [(row, ONE) for row in outcomes if row != ONE])}
    tokens = {row: sum(used for _, used in solved) / len(solved) for row, solved in outcomes.items()}
    lines = [
        f"| `{model_name}` | Right | 95% interval | Against one agent | Tokens a problem | Of the vote's |",
        "| --- | ---: | ---: | --- | ---: | ---: |",
    ]
    for row, solved in outcomes.items():
        right, difference = sum(marks[row].values()), against_one.get(row)
        cells = [
            row,
            f"{right} of {len(solved)}",
            "{:.0%}-{:.0%}".format(*interval(right, len(solved))),
            f"won {difference.won}, lost {difference.lost}, p = {difference.p:.2f}" if difference else "",
            f"{tokens[row]:,.0f}",
            f"{tokens[row] / tokens[VOTE]:.2f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gsm8k", description=__doc__.partition("\n")[0])
    parser.add_argument("problems", help="a file of tasks with expected numbers, as folkmoot compare reads")
    parser.add_argument("--first", type=int, help="how many of them to take; all by default")
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--max-output-tokens", type=int, default=400)
    parser.add_argument("--no-discussion", action="store_true", help="leave out the rows that need more than drafts")
    parser.add_argument("--concurrency", type=int, default=1, help="problems at once")
    parser.add_argument("--runs", type=Path, default=RUNS / "gsm8k", help="the folder for the replies")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page that gets the table")
    options = parser.parse_args(arguments)
    if options.concurrency < 1 or (options.first is not None and options.first < 1):
        parser.error("--concurrency and --first must be at least 1")
    rows = DRAFTS_ONLY if options.no_discussion else DRAFTS_ONLY | WITH_DISCUSSION
    try:
        tasks = read_tasks(options.problems)[: options.first]
        if any(number_in(task.expected or "") is None for task in tasks):
            parser.error("every problem needs a number as its expected answer")
        model = Model(options.model, temperature=TEMPERATURE, max_output_tokens=options.max_output_tokens)
        replies = Replies(model, folder_of(options.runs, options.model) / "replies.jsonl")
        outcomes = asyncio.run(measure(tasks, rows, replies, options.concurrency))
    except (FolkmootError, KeyboardInterrupt) as error:
        sys.exit(f"{error}\nThe measurement is unfinished. The same command carries on from here.")
    figures = table(options.model, outcomes)
    publish(options.page, "gsm8k", options.model, figures)
    print(figures)


if __name__ == "__main__":
    main()
