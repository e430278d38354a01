"""What will move a stopped run on, given why it stopped, who is asking and what this server has."""

from __future__ import annotations

import shlex
from typing import Any

from folkmoot.budget import in_words
from folkmoot.events import RunStarted
from folkmoot.journal.log import Log
from folkmoot.server.questions import open_questions
from folkmoot.service import Session
from folkmoot.service.session import RESUMABLE

_ASK_STAFF = "Only those who run this server can raise that limit."


async def what_next(session: Session, log: Log) -> dict[str, Any] | None:
    """`questions` to answer, a `limit` to raise, or whether to offer `resume`, with any `advice` and `command`."""
    status, started = log.info.status, log.find(RunStarted, "")
    if status not in RESUMABLE:
        return None
    team = session.teams.of(started)
    questions = open_questions(session, log) if status == "waiting" else []
    if not team:
        return {"questions": questions} | _elsewhere(session, log, started)
    if questions:
        return {"questions": questions}
    if status != "budget":
        return {"resume": True}
    limit = _own_limit(log, started)
    if not limit:
        return _another_budget(log, session.access.is_staff)
    name, now = limit
    most = (await session.ceiling(team, log.info)).get(name)
    if most is None or most > now:
        return {"limit": {"name": name, "now": now, "most": most}}
    how = (
        f"To go on, restart the server with a larger {_flag(name)}, or a larger budget in its code or for this run's "
        "caller. The limit can then be raised here."
    )
    return {
        "advice": f"This server allows a run {in_words(name, most)}. {how if session.access.is_staff else _ASK_STAFF}"
    }


def _own_limit(log: Log, started: RunStarted | None) -> tuple[str, float] | None:
    """The name and size of the run's own limit, if that is what ran out. Only the error says whose it was."""
    ended, limits = log.ended, (started and started.budget) or {}
    if not (ended and ended.reason == "budget" and ended.by in limits):
        return None
    name = str(ended.by)
    return (name, limits[name]) if f"The budget of {in_words(name, limits[name])} has run out" in ended.error else None


def _another_budget(log: Log, is_staff: bool) -> dict[str, Any]:
    """A larger limit for the run would change none of these."""
    error, batch = log.ended.error if log.ended else "", log.info.tags.batch_id
    if batch and f'under the key "batch:{batch}"' in error:
        return {"advice": f'That is the budget of the whole batch "{batch}". Run the batch again with a larger one.'}
    if "under the key" in error:
        why = "All runs with that key share that budget."
        how = "If you can't wait for it to start afresh, raise it where the server is set up, and restart the server."
    elif "was given has run out" in error:
        why = "That budget is set within the team."
        how = "Raise it in the team's file or code, and restart the server. Then resume."
    else:
        why = "A larger budget would not help, since the model used more than was set aside for the call."
        mend = "Correct its price or profile in the team's file or code, and restart the server. Then resume."
        return {"resume": True, "advice": f"{why} {mend if is_staff else 'Tell those who run this server.'}"}
    return {"resume": True, "advice": f"{why} {how if is_staff else _ASK_STAFF}"}


def _elsewhere(session: Session, log: Log, started: RunStarted | None) -> dict[str, Any]:
    if not session.access.is_staff:
        return {"advice": "This server no longer has the team of this run, so the run can't go on here."}
    run_id, limit = shlex.quote(log.info.id), _own_limit(log, started)
    options = f"--store {shlex.quote(str(log.store))}" + (f" {_flag(limit[0])} {limit[1] * 2 or 1}" if limit else "")
    if started and started.of == "program":
        advice = "This is a program's run. To go on, run its command again, with these options before the program:"
        return {"advice": advice, "command": f"--run-id {run_id} {options}"}
    batch = log.info.tags.batch_id
    if batch and log.info.status != "waiting":
        how = f'To go on, run the batch "{batch}" again. Its finished items are not repeated.'
        return {"advice": f"This server was not given the run's team. {how}"}
    if started and "team" in (started.source or {}):
        advice = "This server was not given the run's team. Start it with that team, or use the command line:"
        return {"advice": advice, "command": f"folkmoot resume {run_id} {options}"}
    with_more = ", and a larger budget" if log.info.status == "budget" else ""
    how = f"To go on, run its script again with the same store and run id{with_more}."
    return {"advice": f"This server was not given the run's team. {how}"}


def _flag(limit: str) -> str:
    return f"--max-{limit.replace('_', '-')}"
