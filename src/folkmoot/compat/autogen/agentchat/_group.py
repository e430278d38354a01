"""`GroupChat`: the members, what they have said, and who speaks next."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from folkmoot.compat import program
from folkmoot.compat.aliases import refuse_arguments, warn_of_overrides
from folkmoot.compat.autogen._modes import BLOCKING, Mode, finish, twins
from folkmoot.compat.autogen._transcript import show
from folkmoot.compat.autogen.agentchat._human import ask_person
from folkmoot.compat.autogen.agentchat._messaging import as_message
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.agentchat.contrib.capabilities.transform_messages import TransformMessages
from folkmoot.compat.autogen.agentchat.conversable_agent import ConversableAgent
from folkmoot.compat.autogen.code_utils import content_str
from folkmoot.compat.autogen.exception_utils import AgentNameConflict, NoEligibleSpeaker, UndefinedNextAgent
from folkmoot.compat.autogen.oai._request import check_role
from folkmoot.compat.autogen.oai.client import OpenAIWrapper, reply_from
from folkmoot.errors import suggest

_METHODS = ("auto", "manual", "random", "round_robin")
_MANUAL_TRIES = 3
_NEVER_CALLED = (
    *("_auto_select_speaker", "a_auto_select_speaker", "_create_internal_agents", "_finalize_speaker"),
    *("_prepare_and_select_agents", "_process_speaker_selection_result", "_validate_speaker_name"),
)


class _Default(str):
    """A value that the program didn't choose."""


@dataclass
class GroupChat:
    agents: list[Agent]
    messages: list[Message] = field(default_factory=list)
    max_round: int = 10
    admin_name: str = "Admin"
    func_call_filter: bool = True
    speaker_selection_method: str | Callable[[Agent, GroupChat], Any] = "auto"
    max_retries_for_selecting_speaker: int = 2
    allow_repeat_speaker: bool | list[Agent] | None = None
    allowed_or_disallowed_speaker_transitions: dict[Agent, list[Agent]] | None = None
    speaker_transitions_type: str | None = None
    enable_clear_history: bool = False
    send_introductions: bool = False
    select_speaker_message_template: str = (
        "You chair a discussion and decide who speaks next. These members may speak:\n{roles}\n\n"
        "Follow the discussion, then answer with one name from {agentlist}."
    )
    select_speaker_prompt_template: str | None = "Who should speak next? Answer with only one name from {agentlist}."
    select_speaker_auto_multiple_template: str = "That names several members. Give only one name from {agentlist}."
    select_speaker_auto_none_template: str = "That names nobody who may speak. Give one name from {agentlist}, exactly."
    select_speaker_transform_messages: TransformMessages | None = None
    select_speaker_auto_verbose: bool | None = False
    select_speaker_auto_model_client_cls: Any = None
    select_speaker_auto_llm_config: Any = None
    role_for_select_speaker_messages: str | None = field(default=_Default("system"))
    eligibility_policies: Any = None
    allowed_speaker_transitions_dict: dict[Agent, list[Agent]] = field(init=False)

    DEFAULT_INTRO_MSG = "These members are taking part in the discussion:"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        warn_of_overrides(cls, _NEVER_CALLED, "select_speaker, or a function as speaker_selection_method")

    def __post_init__(self) -> None:
        absent = ("select_speaker_auto_model_client_cls", "eligibility_policies")
        refuse_arguments("GroupChat", {name: getattr(self, name) or None for name in absent})
        if not isinstance(retries := self.max_retries_for_selecting_speaker, int) or retries < 0:
            raise ValueError(f"max_retries_for_selecting_speaker is a whole number, zero or more, not {retries!r}.")
        templates = [f"select_speaker_{part}_template" for part in ("message", "auto_multiple", "auto_none")]
        for name in (*templates, "role_for_select_speaker_messages"):
            if not getattr(self, name):
                raise ValueError(f"{name} can't be empty.")
        if not isinstance(role := self.role_for_select_speaker_messages, _Default):
            check_role("role_for_select_speaker_messages", str(role))
        if not isinstance(self.allow_repeat_speaker, bool | list | None):
            raise ValueError(f"allow_repeat_speaker is a bool or a list of agents, not {self.allow_repeat_speaker!r}.")
        if self.speaker_transitions_type is not None:
            self.speaker_transitions_type = self.speaker_transitions_type.lower()
        if self.speaker_transitions_type not in (None, "allowed", "disallowed"):
            raise ValueError(
                f'speaker_transitions_type is "allowed" or "disallowed", not "{self.speaker_transitions_type}".'
            )
        if not isinstance(self.select_speaker_transform_messages, TransformMessages | None):
            raise ValueError("select_speaker_transform_messages must be a TransformMessages.")
        if self.allowed_or_disallowed_speaker_transitions is None:
            self.allow_repeat_speaker = True if self.allow_repeat_speaker is None else self.allow_repeat_speaker
            self.allowed_speaker_transitions_dict = {
                agent: [other for other in self.agents if other is not agent] + [agent] * self._may_repeat(agent)
                for agent in self.agents
            }
        else:
            self.allowed_speaker_transitions_dict = self._allowed(self.allowed_or_disallowed_speaker_transitions)
        config = self.select_speaker_auto_llm_config
        self._own_client = OpenAIWrapper(**config) if config else None

    def _allowed(self, graph: dict[Agent, list[Agent]]) -> dict[Agent, list[Agent]]:
        if self.allow_repeat_speaker is not None:
            raise ValueError("Give transitions or allow_repeat_speaker, not both. A transition can allow a repeat.")
        if self.speaker_transitions_type is None:
            raise ValueError('Transitions need speaker_transitions_type="allowed" or "disallowed".')
        if not isinstance(graph, dict) or not all(isinstance(following, list) for following in graph.values()):
            raise ValueError("Transitions are a dict from each agent to a list of agents.")
        for agent in graph:
            if agent not in self.agents:
                raise ValueError(f"The transitions start from {getattr(agent, 'name', agent)!r}, who is not in agents.")
        if any(isinstance(agent, str) for following in graph.values() for agent in following):
            raise ValueError("Transitions list the agents themselves, not their names.")
        if self.speaker_transitions_type == "allowed":
            return graph
        return {agent: [other for other in self.agents if other not in graph.get(agent, ())] for agent in self.agents}

    def _may_repeat(self, agent: Agent) -> bool:
        allowed = self.allow_repeat_speaker
        return agent in allowed if isinstance(allowed, list) else allowed is not False

    @property
    def agent_names(self) -> list[str]:
        return [agent.name for agent in self.agents]

    def reset(self) -> None:
        self.messages.clear()

    def append(self, message: Message, speaker: Agent) -> None:
        if message["role"] != "function":  # there, the name is the function's
            message["name"] = speaker.name
        message["content"] = content_str(message["content"])
        self.messages.append(message)

    def agent_by_name(self, name: str, recursive: bool = False, raise_on_name_conflict: bool = False) -> Agent | None:
        found = [agent for agent in (self.nested_agents() if recursive else self.agents) if agent.name == name]
        if raise_on_name_conflict and len(found) > 1:
            raise AgentNameConflict(f'{len(found)} agents are called "{name}".')
        return found[0] if found else None

    def nested_agents(self) -> list[Agent]:
        groups = [getattr(agent, "groupchat", None) for agent in self.agents]
        return [*self.agents, *(agent for group in groups if group for agent in group.nested_agents())]

    def next_agent(self, agent: Agent, agents: Sequence[Agent] | None = None) -> Agent:
        """The first of `agents` that comes after `agent` in the group's order."""
        agents = self.agents if agents is None else agents
        if not agents or not set(agents) <= set(self.agents):
            raise UndefinedNextAgent("The next agent must be chosen from among the group's members.")
        names = self.agent_names
        start = names.index(agent.name) + 1 if agent.name in names else 0
        return next(one for one in self.agents[start:] + self.agents[:start] if one in agents)

    def _participant_roles(self, agents: Sequence[Agent] | None = None) -> str:
        agents = self.agents if agents is None else agents
        return "\n".join(f"{agent.name}: {agent.description}".strip() for agent in agents)

    def _mentioned_agents(self, message_content: str | Message, agents: Sequence[Agent] | None) -> dict[str, int]:
        """How often each name is said, for those that are."""
        text = content_str(as_message(message_content).get("content"))
        counts = {agent.name: _mentions(text, agent.name) for agent in (self.agents if agents is None else agents)}
        return {name: count for name, count in counts.items() if count}

    def _filled(self, template: str, agents: Sequence[Agent] | None) -> str:
        agents = self.agents if agents is None else agents
        return template.format(roles=self._participant_roles(agents), agentlist=[agent.name for agent in agents])

    def select_speaker_msg(self, agents: Sequence[Agent] | None = None) -> str:
        return self._filled(self.select_speaker_message_template, agents)

    def select_speaker_prompt(self, agents: Sequence[Agent] | None = None) -> str | None:
        template = self.select_speaker_prompt_template
        return self._filled(template, agents) if template else None

    def introductions_msg(self, agents: Sequence[Agent] | None = None) -> str:
        return f"{self.DEFAULT_INTRO_MSG}\n\n{self._participant_roles(agents)}"

    def manual_select_speaker(self, agents: Sequence[Agent] | None = None) -> Agent | None:
        """The member whose number a person types, or None if they decline or fail three times."""
        agents = self.agents if agents is None else agents
        show("Who speaks next?", *(f"\n{number}: {agent.name}" for number, agent in enumerate(agents, 1)))
        for _ in range(_MANUAL_TRIES):
            answer = finish(ask_person(BLOCKING, "Type a number, or press Enter for the next in order: "))
            if answer.strip() in ("", "q"):
                break
            if choice := {str(number): agent for number, agent in enumerate(agents, 1)}.get(answer.strip()):
                return choice
            show(f"That is not a number from 1 to {len(agents)}.")
        return None

    def random_select_speaker(self, agents: Sequence[Agent] | None = None) -> Agent:
        agents = self.agents if agents is None else agents
        drawn = random.randrange(len(agents))  # on a replay too, so that a seeded program's later draws don't shift

        async def draw() -> int:
            return drawn

        return agents[finish(program.remember("random_speaker", [a.name for a in agents], draw, BLOCKING.wait))]

    async def _select_speaker(self, mode: Mode, last_speaker: Agent, selector: ConversableAgent) -> Agent:
        picked, candidates = await self._pick_by_rule(mode, last_speaker)
        picked = picked or await self._pick_by_model(mode, candidates, selector)
        return picked or self.next_agent(last_speaker, candidates)

    select_speaker, a_select_speaker = twins(_select_speaker)

    def _prepare_and_select_agents(self, last_speaker: Agent) -> tuple[Agent | None, list[Agent], list[Message] | None]:
        """What a subclass's `select_speaker` builds on: the rules' pick, or else what a model would be asked about."""
        picked, candidates = finish(self._pick_by_rule(BLOCKING, last_speaker))
        return picked, candidates, None if picked else list(self.messages)

    async def _pick_by_rule(self, mode: Mode, last_speaker: Agent) -> tuple[Agent | None, list[Agent]]:
        """The next speaker, or None where a model is to choose, and the candidates."""
        method = self.speaker_selection_method
        if callable(method):
            choice = await mode.settle(method(last_speaker, self))
            if choice is None:
                raise NoEligibleSpeaker("The speaker function ended the chat.")
            if choice in self.agents:
                return choice, self.agents
            if not isinstance(choice, str):
                chosen = getattr(choice, "name", choice)
                raise ValueError(f"The speaker function chose {chosen!r}. Return a member, a method's name or None.")
            method = choice
        if method.lower() not in _METHODS:
            raise ValueError(f'"{method}" is not a way to select speakers. {suggest(method, _METHODS)}')
        if len(self.agents) < 2:
            raise ValueError("A group chat needs at least 2 agents.")
        candidates, forced = self._candidates(last_speaker)
        if forced or method.lower() == "auto":
            return candidates[0] if forced else None, candidates
        chooser = {"manual": self.manual_select_speaker, "random": self.random_select_speaker}.get(method.lower())
        picked = await mode.offload(chooser, candidates) if chooser else None
        return picked or self.next_agent(last_speaker, candidates), candidates

    def _candidates(self, last_speaker: Agent) -> tuple[list[Agent], bool]:
        """Who may speak, and whether the rules have left only one."""
        agents = self._able_to_answer()
        if len(agents) == 1:
            return agents, True
        graph = self.allowed_speaker_transitions_dict
        if last_speaker not in graph and last_speaker in self.agents:
            raise NoEligibleSpeaker(f"The transitions let nobody follow {last_speaker.name}.")
        allowed = [agent for agent in agents if agent in graph.get(last_speaker, ())]
        return allowed or agents, len(allowed) == 1

    def _able_to_answer(self) -> list[Agent]:
        last = self.messages[-1] if self.messages and self.func_call_filter else {}
        calls = [last.get("function_call"), *(call["function"] for call in last.get("tool_calls") or ())]
        if not (names := [call["name"] for call in calls if call]):
            return self.agents
        equipped = [agent for agent in self.agents if isinstance(agent, ConversableAgent) and agent.function_map]
        if not equipped:
            raise ValueError(f"No member can run {', '.join(names)}. Register it with register_for_execution.")
        return [agent for agent in equipped if agent.can_execute_function(names)] or [*equipped]

    async def _pick_by_model(self, mode: Mode, agents: list[Agent], selector: ConversableAgent) -> Agent | None:
        """None means the next in order."""
        if not (client := self._own_client or selector.client):
            return None
        role = self.role_for_select_speaker_messages
        asked = list(self.messages)
        if prompt := self.select_speaker_prompt(agents):
            asked.append({"role": role, "content": prompt})
        if self.select_speaker_transform_messages:
            asked = self.select_speaker_transform_messages._transform_messages(asked)
        asked.insert(0, {"role": "system", "content": self.select_speaker_msg(agents)})
        for _ in range(1 + self.max_retries_for_selecting_speaker):
            reply = await reply_from(mode, client, asked, selector, selector.client_cache, count=False)
            text = content_str(as_message(reply).get("content"))
            names = self._mentioned_agents(text, agents)
            named = [agent for agent in agents if agent.name in names]
            if self.select_speaker_auto_verbose:
                show(f"The selector said {text!r}, which names {[agent.name for agent in named]}.")
            if len(named) == 1:
                return named[0]
            again = self.select_speaker_auto_multiple_template if named else self.select_speaker_auto_none_template
            asked += [{"role": "assistant", "content": text}, {"role": role, "content": self._filled(again, agents)}]
        return None


def _mentions(text: str, name: str) -> int:
    """As a whole word, in its own case. Models also write `a_b` as `a b` and `a\\_b`."""
    spellings = "|".join(re.escape(name.replace("_", gap)) for gap in ("_", " ", "\\_"))
    return len(re.findall(rf"(?<!\w)(?:{spellings})(?!\w)", text))
