"""`chat`: a conversation with a team at the terminal. Each message is a run of its own."""

from __future__ import annotations

import asyncio
import shlex
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace

import click

from folkmoot import events
from folkmoot.agent.conversational import Conversational
from folkmoot.cli import ENDED, PAUSED, complain
from folkmoot.cli.driving import Outcome, attempt
from folkmoot.cli.lines import Lines
from folkmoot.cli.options import RunFlags, conversation_option, model_option, run_flags, store_flag
from folkmoot.cli.screen import Screen, dollars, text
from folkmoot.cli.transcript import Transcript
from folkmoot.errors import ConfigError, counted
from folkmoot.messages import USER, Message
from folkmoot.result import Question
from folkmoot.run.conversations import read_conversation
from folkmoot.run.job import Job
from folkmoot.run.manage import read_run
from folkmoot.run.options import Options, new_run_id
from folkmoot.store import Store, open_store
from folkmoot.store.runs import RunFilter
from folkmoot.teamfile import Team, load_team
from folkmoot.usage import Usage

_MESSAGES_RECALLED = 10


@click.command()
@click.argument("team")
@conversation_option
@model_option
@run_flags(on_change="continue")
def chat(team: str, conversation_id: str | None, model: str | None, flags: RunFlags) -> None:
    """Talk to a team, one message a line. Ctrl-C stops a reply, and Ctrl-D leaves.

    TEAM is a team file, or file.py:name for an Agent or Chat. Limits apply to each message. A question from the team,
    such as an approval, is answered in place, or by the next line of piped input.
    """
    with redirect_stdout(sys.stderr):  # for whatever the team's Python files print
        loaded = load_team(team, model)
    if not isinstance(loaded.runnable, Conversational):
        raise ConfigError(f'"{loaded.name}" holds no conversation. Only an agent or a chat does. Use "folkmoot run".')
    loaded.require_ready()
    options = flags.options(None, loaded.budgets, source=loaded.source)
    options.conversation_id = new_run_id() if conversation_id is None else conversation_id
    options.check()

    code = asyncio.run(_talk(loaded, options))
    again = f"folkmoot chat {shlex.quote(team)} --conversation {shlex.quote(options.conversation_id)}"
    again += store_flag(flags.store) + (f" --model {shlex.quote(model)}" if model else "")
    Screen(sys.stderr).print(text(f"To carry on: {again}", "dim"), soft_wrap=True)
    sys.exit(code)


async def _talk(team: Team, options: Options) -> int:
    assert options.conversation_id
    async with open_store(options.store) as store:
        past = await read_conversation(store, options.conversation_id)
        return await _Talk(team, options, store, past.messages).run()


class _Talk:
    def __init__(self, team: Team, options: Options, store: Store, earlier: list[Message]) -> None:
        self.team, self.store, self.earlier = team, store, earlier
        self.screen = Screen()
        self.transcript = Transcript(self.screen, live=True)
        self.lines = Lines(self.screen, (message.text for message in earlier if message.speaker == USER))
        self.options = replace(options, listener=self._hear, ask=self._ask)
        self.its_runs = RunFilter(conversation_id=options.conversation_id)
        self.one_question_at_a_time = asyncio.Lock()

    async def run(self) -> int:
        """Go on until the input ends. The exit code is that of the last message, or 0 if it was typed."""
        if self.lines.is_typed:
            self._recall()
        outcome = await self._answer_waiting_run()
        while not (outcome and self._must_leave(outcome)):
            message = await self.lines.message()
            if message is None:
                return outcome.exit_code if outcome and not self.lines.is_typed else ENDED
            outcome = await self._send(self.team.job(message), self.options)
        return outcome.exit_code

    def _must_leave(self, outcome: Outcome) -> bool:
        stops_only_the_reply = self.lines.is_typed and outcome.signal_number == signal.SIGINT
        is_signalled = bool(outcome.signal_number) and not stops_only_the_reply
        return is_signalled or outcome.result.stop.reason == "waiting" or self.screen.quiet

    def _recall(self) -> None:
        if len(self.earlier) > _MESSAGES_RECALLED:
            self.screen.print(text(f"{counted(len(self.earlier) - _MESSAGES_RECALLED, 'earlier message')}.\n", "dim"))
        for message in self.earlier[-_MESSAGES_RECALLED:]:
            self.transcript(
                events.Said(
                    "",
                    message.speaker,
                    message.text,
                    data=message.data,
                    images=message.images,
                    documents=message.documents,
                )
            )

    async def _answer_waiting_run(self) -> Outcome | None:
        waiting = await self.store.runs(replace(self.its_runs, statuses=["waiting"]), limit=1)
        if not waiting:
            return None
        started = (await read_run(self.store, waiting[0].id)).find(events.RunStarted, "")
        assert started
        return await self._send(self.team.job_to_resume(started), replace(self.options, run_id=waiting[0].id))

    async def _send(self, job: Job, options: Options) -> Outcome:
        try:
            outcome = await asyncio.create_task(attempt(job, options))  # a task of its own, which Ctrl-C cancels
        finally:
            self.transcript.close()
        stop = outcome.result.stop
        if stop.reason == "blocked":
            self.screen.print(text(f"Blocked: {stop.detail}", "yellow"), soft_wrap=True)
        elif stop.reason == "waiting":
            complain("The question stays open, and no further message was sent.", "Paused")
        elif outcome.error:
            complain(outcome.error, "Stopped" if outcome.exit_code == PAUSED else "Error")
        elif stop.reason not in ("done", "consensus"):
            self.screen.print(text(f"Stopped: {stop.reason}", "yellow"))
        await self._print_cost(outcome.result.usage)
        return outcome

    async def _print_cost(self, usage: Usage) -> None:
        total = Usage()
        for run in await self.store.runs(self.its_runs, limit=sys.maxsize):
            total.add(Usage(tokens=run.tokens, usd=run.usd))
        self.screen.print(text(f"This message: {_cost(usage)}. In all: {_cost(total)}.\n", "dim"))

    def _hear(self, event: events.Event) -> None:
        is_own_message = isinstance(event, events.Said) and event.step == "task"
        if self.lines.is_typed and (is_own_message or event.replayed):  # it is on the screen already
            return
        self.transcript(event)

    async def _ask(self, question: Question) -> str | None:
        async with self.one_question_at_a_time:
            with self.transcript.held():
                prompt = question.prompt.removeprefix(self.transcript.last_said).strip()
                return await self.lines.answer(
                    replace(question, prompt=prompt or f"{question.about}, it is your turn.")
                )


def _cost(usage: Usage) -> str:
    tokens = counted(usage.tokens, "token")
    return tokens if usage.usd is None else f"{tokens}, {dollars(usage.usd)}"
