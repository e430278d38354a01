"""Policies in which a model chooses the next speaker: a selector of its own, or the member who has just spoken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from folkmoot.agent.window import consult
from folkmoot.chat.gaps import ask_for_gaps
from folkmoot.chat.group import Group
from folkmoot.chat.names import named_in
from folkmoot.chat.rules import Speaker
from folkmoot.chat.state import ChatState, Heard, Pick, Stated
from folkmoot.events import Said
from folkmoot.members.labels import labelled
from folkmoot.members.member import Member
from folkmoot.members.recorded import calls_in
from folkmoot.members.turn import Aside, Briefing
from folkmoot.messages import clip
from folkmoot.models import Item, Model
from folkmoot.models.prompt import Prompt
from folkmoot.prompts import chat as wording
from folkmoot.run.scope import Scope

_RECENT_MESSAGES = 4
_TRIES = 2
_MOST_DESCRIBED = 20


@dataclass(eq=False)
class Auto(Speaker):
    """Asks a model. Its prompt is the roster, the task and the last few messages, so it doesn't grow with the chat."""

    model: Model | None = None
    agent = "selector"

    def check(self, group: Group) -> None:
        self.models(group)

    def models(self, group: Group) -> Sequence[Model]:
        return [self.model or group.first_model]

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        ask_for_gaps(state, member.name, briefing)

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        question = wording.SELECTOR_QUESTION.format(candidates=", ".join(candidates))
        prompt, recorded_calls = _prompt(state, candidates, question), len(calls_in(scope))
        for number in range(1, _TRIES + 1):
            reply = (await consult(scope, self.agent, self.models(state.group)[0], prompt)).item
            name, was_retried = named_in(reply.text, state.group.members), number < recorded_calls
            if name in candidates and not was_retried:
                return [Pick(name, "chosen by the selector")]
            prompt.add(reply)
            prompt.add(Item("user", wording.SELECTOR_AGAIN.format(question=question)))
        name = state.next_in_order(candidates)
        scope.notice(
            "selector-fallback", f'The selector twice named no candidate, so "{name}" speaks, as next in order.'
        )
        return [Pick(name, "next in order, as the selector named no candidate")]


def _prompt(state: ChatState, candidates: list[str], question: str) -> Prompt:
    group, messages, names = state.group, state.messages, state.group.folded_names
    recent = messages[max(state.task + 1, len(messages) - _RECENT_MESSAGES) :]
    unheard = [name for name in candidates if name not in state.answers]
    if state.answers and unheard:  # or a small model asks the last speaker again
        question = wording.SELECTOR_UNHEARD.format(names=", ".join(unheard)) + question
    paragraphs = [
        labelled(wording.SELECTOR_TASK, clip(messages[state.task].text, 800), names),
        *(labelled(message.speaker, clip(message.text, 500), names) for message in recent),
        question,
    ]
    return Prompt(
        wording.SELECTOR.format(roster=group.roster(candidates)),
        [Item("user", "\n\n".join(paragraphs))],
        {"type": "object", "properties": {"next": {"type": "string", "enum": candidates}}, "required": ["next"]},
        setup={"members": group.roster_setup()},
    )


class Nominate(Auto):
    """Each speaker names the next, at no extra call. Without a usable name, `Auto` chooses for that turn."""

    opens_in_order = True

    def brief(self, state: ChatState, member: Member, briefing: Briefing) -> None:
        followers = state.group.transitions.followers(member.name)
        if len(followers) < 2 or not member.has_a_say:
            return
        others = [name for name in followers if name != member.name]
        briefing.notes.append(wording.COLLEAGUES.format(roster=state.group.roster(others[:_MOST_DESCRIBED])))
        briefing.reminder = wording.NEXT_REMINDER
        options = tuple(others)  # offered its own name, a small model never lets go
        if word := briefing.stop_word:  # asked for two endings, a small model gives only the name
            briefing.notes = [note for note in briefing.notes if note != wording.STOP_WORD.format(word=word)]
            briefing.asides.append(Aside("NEXT", wording.NEXT_OR_STOP.format(word=word), (word, *options)))
        else:
            briefing.asides.append(Aside("NEXT", wording.NEXT, options))

    def decide(self, state: ChatState, pick: Pick, stated: Stated, said: Said) -> None:
        said.nominee = named_in(stated.nomination, state.group.members) if stated.nomination else None

    def hear(self, state: ChatState, heard: Heard) -> None:
        state.learnt[self] = heard.said.nominee

    async def choose(self, state: ChatState, scope: Scope, candidates: list[str]) -> list[Pick]:
        if not state.last:  # nobody has spoken who could nominate
            return [Pick(candidates[0], "first")]
        nominee = state.learnt[self]
        if nominee in candidates:
            return [Pick(nominee, f"nominated by {state.last.speaker}")]
        scope.notice("no-nomination", f'"{state.last.speaker}" nominated no candidate, so the selector chooses.')
        return await super().choose(state, scope, candidates)
