"""What a team has to beat: one agent, and the commonest of several answers by that agent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.chat.chat import Chat
from folkmoot.cli.grading import is_unusable_reply, normal
from folkmoot.errors import ConfigError, ModelError
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import ConversationState, View
from folkmoot.messages import Message
from folkmoot.models import Model
from folkmoot.prompts import baselines as prompts
from folkmoot.result import Result
from folkmoot.run.scope import Scope
from folkmoot.values import as_text, plain

SINGLE = "single agent"
VOTE = "majority vote"

_ANSWER_LINE = re.compile(rf"\b{prompts.ANSWER_LABEL}[*_ ]{{0,4}}[:：][*_\s]*(.*)", re.IGNORECASE)


def single_agent(chat: Chat) -> Agent[Any]:
    """One agent that is told all that the team is, and has all of its tools."""
    agents = list(_agents_of(chat))
    if not agents:
        raise ConfigError(f'"{chat.name}" has no agent, so there is nothing to compare.')
    answerer = next((agent for agent in agents if agent.name == chat.answer_by), None)
    roles = [(agent.name, agent.instructions) for agent in agents]
    tools = {getattr(tool, "name", id(tool)): tool for agent in agents for tool in agent.tools}
    return Agent(
        SINGLE,
        (answerer or agents[0]).model,
        instructions=prompts.single_agent(roles, chat.memory.facts if chat.memory else ()),
        tools=list(tools.values()),
        output=(answerer or agents[-1]).output,
    )


def _agents_of(chat: Chat) -> Iterator[Agent[Any]]:
    for member in chat.members.values():
        if isinstance(member, Chat):
            yield from _agents_of(member)
        elif isinstance(member, Agent):
            yield member


class MajorityVote(Conversational[Any]):
    """Gives one agent the task several times, each unseen by the others. The commonest answer wins, or the earliest.

    The output is the winner's whole reply, to be graded as a single agent's is, or with `bare` its answer alone.
    """

    of = "chat"

    def __init__(self, voter: Agent[Any], votes: int, *, bare: bool) -> None:
        super().__init__(VOTE, f"The commonest of {votes} answers.")
        self.voter, self.votes, self.bare = voter, votes, bare
        self.max_depth = voter.max_depth

    @property
    def models(self) -> Sequence[Model]:
        return self.voter.models

    def _check(self, *, images: bool, documents: bool) -> None:
        self.voter.check(images=images, documents=documents)

    async def speak(self, turn: Turn, view: View) -> Speech:
        raise ConfigError("A majority vote is a baseline, and takes no turn in a chat.")

    async def converse(self, scope: Scope, result: Result[Any], task: int, state: ConversationState) -> None:
        asked = result.messages[task].text
        if self.voter.output is str:
            asked = prompts.with_answer_line(asked)
        camps: dict[str, list[Any]] = {}
        for number in range(1, self.votes + 1):
            try:
                output = (await self.voter.run(asked)).output
            except ModelError as error:
                is_last_hope = number == self.votes and not camps
                if is_last_hope or not is_unusable_reply(error):
                    raise
                continue
            result.messages.append(Message(self.voter.name, as_text(output)))
            camps.setdefault(normal(as_text(answer_in(output))), []).append(output)
        winner = max(camps.values(), key=len)[0]
        result.output = answer_in(winner) if self.bare else winner


def answer_in(output: Any) -> Any:
    """What a vote is for: a text's last answer line, a typed output's field `answer`, or else the whole output."""
    output = plain(output)
    if isinstance(output, str):
        lines = _ANSWER_LINE.findall(output)
        return lines[-1].strip("*_` \r") if lines else output
    return output.get("answer", output) if isinstance(output, dict) else output
