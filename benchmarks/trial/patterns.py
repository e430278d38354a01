"""The patterns, and how a run of each is judged: who acted, why it stopped, and whether its answer is one.

A judge yields each fault that it finds, so a run with none ended rightly.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.trial import teams
from folkmoot.cli.grading import is_correct

# What belongs to the running of a team, and must never reach its answer.
_MACHINERY = re.compile(r'\b(TERMINATE|APPROVED|NEXT:|VOTE:|hand_off_to|tool_call)|"arguments"|\[unknown]')
_A_DAY = re.compile(r"days?\b|tomorrow|week|\bdate\b", re.IGNORECASE)


def _stopped(run, reason, by=None):
    if run.stop != reason or (by and run.by != by):
        yield f"ended as {run.stop}" + (f" by {run.by}" if run.by else "")


def _answered(run, task, endings=("",)):
    output = run.output or ""
    names = "|".join(map(re.escape, [*run.speakers, "supervisor", "assistant"]))
    if _MACHINERY.search(output) or re.search(rf"^\W*({names})\W*:", output, re.IGNORECASE | re.MULTILINE):
        yield "the answer holds a label, a call or a control word"
    for word in task.expected:
        if not any(is_correct(output, word + ending, exact=False) for ending in endings):
            yield f'the answer lacks "{word}"'
    for word in task.unwanted:
        if is_correct(output, word, exact=False):
            yield f'the answer holds "{word}"'


def _acted(actors, needed):
    for name in needed:
        if name not in actors:
            yield f"{name} never acted"


def _wrote_from_the_facts(run, task):
    yield from _acted(run.speakers, task.needs)
    drafts = [turn for turn in run.turns if turn.speaker == "writer"]
    if drafts and not set(task.needs) <= set(drafts[0].heard):
        yield "the writer began before the facts were in"


def _reviewed(run, task):
    yield from _stopped(run, "done", by="critic")
    yield from _answered(run, task)


def _written(run, task):
    yield from _wrote_from_the_facts(run, task)
    yield from _stopped(run, "done", by="writer")
    yield from _answered(run, task)


def _supervised(run, task):
    yield from _wrote_from_the_facts(run, task)
    yield from _stopped(run, "done", by="supervisor")
    yield from _answered(run, task)


def _handed_off(run, task):
    if run.speakers[-1:] != list(task.needs):
        yield f"{task.needs[0]} did not give the answer"
    yield from _stopped(run, "done")
    yield from _answered(run, task, endings=("", "th", "ing"))  # "on the 14th", "try reinstalling"


def _served(run, task):
    yield from _handed_off(run, task)
    yield from _acted(run.tools, ["list_orders"])
    paid, due = run.tools.count("refund"), int(task.needs == ("refunds",))
    if paid != due:
        yield f"made {paid} refunds, not {due}"
    if task.needs == ("repairs",) and not _A_DAY.search(run.output or ""):
        yield "no day was offered"


def _voted(run, task):
    yield from _stopped(run, "consensus")
    yield from _answered(run, task)


def _matched(run, task):
    yield from _stopped(run, "consensus")
    if str((run.output or {}).get("answer")) != task.expected[0]:
        yield f"the answer is not {task.expected[0]}"


def _delegated(run, task):
    yield from _acted(run.tools, task.needs)
    yield from _stopped(run, "done")
    yield from _answered(run, task)


def _extracted(run, task):
    yield from _stopped(run, "done")
    if run.output != task.fields:
        yield "a field is wrong"


@dataclass(frozen=True)
class Pattern:
    title: str
    team: Callable
    tasks: str  # a list in each set of tasks
    judge: Callable


PATTERNS = {
    "stop-word": Pattern("Round robin with a stop word", teams.stop_word, "slogans", _reviewed),
    "auto": Pattern("`auto`", teams.auto, "notes", _written),
    "nominate": Pattern("`nominate`", teams.nominate, "notes", _written),
    "hand-off": Pattern("Hand-off", teams.hand_off, "calls", _handed_off),
    "supervisor": Pattern("Supervisor", teams.supervisor, "notes", _supervised),
    "vote": Pattern("Consensus by vote", teams.vote, "choices", _voted),
    "key": Pattern("Consensus by key", teams.key, "sums", _matched),
    "delegation": Pattern("Delegation", teams.delegation, "notes", _delegated),
    "typed": Pattern("Typed output", teams.typed, "bookings", _extracted),
    "help-desk": Pattern("Help desk", teams.help_desk, "tickets", _served),
}


def votes(run):
    """How many votes were read, and how many were due. The first turn is the proposal, and needs none."""
    due = max(len(run.turns) - 1, 0)
    return due - run.notices.count("abstention"), due
