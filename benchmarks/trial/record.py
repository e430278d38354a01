"""One run of the trial, kept as plain data, so that it can be read and judged again without the model."""

from pydantic import BaseModel

from benchmarks.trial.teams import CUSTOMER
from folkmoot import Budget, BudgetExceeded, InputNeeded, RunFailed, events
from folkmoot.cli.grading import is_unusable_reply
from folkmoot.run.manage import read_run
from folkmoot.store import open_store
from folkmoot.values import plain

# Far more than a run needs. It ends one that runs away, which on a hosted model would cost money.
LIMIT = Budget(requests=20, tokens=50_000)


class Turn(BaseModel):
    speaker: str
    text: str
    heard: list[str]  # the members who had spoken when this turn began


class Record(BaseModel):
    stop: str = ""
    by: str | None = None
    output: object = None
    turns: list[Turn] = []
    tools: list[str] = []  # those that were run
    notices: list[str] = []
    replies: list[str] = []  # as the model wrote them
    tokens: int = 0

    @property
    def speakers(self):
        return [turn.speaker for turn in self.turns]


async def record(team, task, store):
    """Run `team` on `task`, or carry on. A fault that would fail every run, such as a bad key, is raised."""
    try:
        result = await team.run(task, budget=LIMIT, deps=CUSTOMER, store=store, run_id="trial", on_change="continue")
    except (BudgetExceeded, InputNeeded, RunFailed) as error:
        if isinstance(error, RunFailed) and not is_unusable_reply(error):
            raise
        result = error.result
    kept = Record(stop=result.stop.reason, by=result.stop.by, output=plain(result.output), tokens=result.usage.tokens)
    async with open_store(store) as opened:
        _fill_in(kept, await read_run(opened, result.run_id))
    return kept


def _fill_in(kept, log):
    heard, callers = {}, {}
    for event in log.events:
        match event:
            case events.TurnStarted():
                heard[event.speaker] = kept.speakers
            case events.Said() if event.turn and not event.origin:
                kept.turns.append(Turn(speaker=event.speaker, text=event.text, heard=heard.get(event.speaker, [])))
            case events.ToolStarted():
                kept.tools.append(event.name)
            case events.Notice():
                kept.notices.append(event.code)
            case events.CallStarted():
                callers[event.step] = event.agent
            case events.CallEnded():
                calls = "".join(f" [calls {name} {arguments}]" for _, name, arguments in event.tool_calls)
                text = (log.answer_at(event.step) or event).text  # under a hook, it is stored only as it passed
                kept.replies.append(f"{callers[event.step]}> {text}{calls}")
