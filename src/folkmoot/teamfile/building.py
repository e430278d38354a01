"""Turning a team file's values into agents and chats. Every error leaves with the line that caused it."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar

from folkmoot import speakers
from folkmoot.agent.agent import Agent
from folkmoot.agent.conversational import Conversational
from folkmoot.agent.tools import as_tool, tool
from folkmoot.chat.chat import Chat
from folkmoot.chat.group import MAX_MEMBERS
from folkmoot.chat.memory import Memory
from folkmoot.errors import ConfigError, suggest
from folkmoot.journal.faults import describe
from folkmoot.members.function import FunctionMember
from folkmoot.members.human import Human
from folkmoot.members.labels import fold
from folkmoot.members.member import Member
from folkmoot.members.tool import Tool
from folkmoot.run.hooks import Hooks, as_hooks
from folkmoot.teamfile.conditions import Rules
from folkmoot.teamfile.document import Place
from folkmoot.teamfile.parsing import MAX_NESTING
from folkmoot.teamfile.python import load_object, names_python
from folkmoot.teamfile.settings import ModelSettings, Settings

T = TypeVar("T")

_TOOL_SETTINGS = ("retry_safe", "needs_approval", "timeout")
_OF_THE_FILE = ("task", "models", "budget", "model", "agents", "name")


@dataclass
class _Room:
    """What a member inherits from the chats around it: their model, and whom it can name as a delegate."""

    model: ModelSettings
    neighbours: dict[str, tuple[Place, _Room]] = field(default_factory=dict)
    outer: _Room | None = None


class Builder:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._built: dict[tuple[int, str], Member] = {}
        self._building: list[tuple[int, str]] = []
        self._made_hooks: dict[type[Hooks], Hooks] = {}
        self._rooms: list[_Room] = []  # kept, since a room's id is part of a key

    def team(self, place: Place, name: str, default_model: Place) -> Conversational[Any]:
        """A lone agent with no rules of order answers once, in place of talking to itself for twenty turns."""
        chat = self._chat(place, name, _Room({"name": default_model}))
        first, *others = chat.members.values()
        has_rules = any(key not in (*_OF_THE_FILE, "description", "hooks") for key in place.value)
        if others or has_rules or not isinstance(first, Conversational):
            return chat
        alone = copy(first)  # it may be a Python file's own, which others use
        alone.hooks = (*chat.hooks, *first.hooks)
        return alone

    def _model(self, place: Place, room: _Room) -> ModelSettings:
        return self._settings.merged(place["model"], room.model) if "model" in place else room.model

    def _chat(self, place: Place, name: str, outer: _Room) -> Chat:
        entries = place["agents"].each()
        if not 0 < len(entries) <= MAX_MEMBERS:
            raise place["agents"].error(f"A chat takes 1 to {MAX_MEMBERS:,} members, not {len(entries):,}.")
        self._rooms.append(room := _Room(self._model(place, outer), outer=outer))
        for entry in entries:
            if "name" in entry:
                if (key := fold(entry.value["name"])) in room.neighbours:
                    raise entry.error(f'Two members are named "{entry.value["name"]}". Rename one.')
                room.neighbours[key] = entry, room
        members = [self._member(entry, room) for entry in entries]
        rules = Rules(members, self._settings.folder)
        options = {key: self._option(key, one, rules, room) for key, one in place.items() if key not in _OF_THE_FILE}
        return _made(lambda **given: Chat(members, name=name, **given), options, place, place["agents"])

    def _option(self, key: str, place: Place, rules: Rules, room: _Room) -> Any:
        match key:
            case "first" | "answer_by":
                return rules.member(place)
            case "transitions" | "forbid":
                return rules.edges(place)
            case "hooks":
                return self._hooks(place)
            case "until":
                return rules.until(place)
            case "memory" if isinstance(place.value, dict):
                writers = [rules.member(one) for one in place["writers"].each()] if "writers" in place else []
                with place.blamed():
                    return Memory(place.value.get("facts", ()), name=place.value.get("name"), writers=writers)
            case "speaker" if "model" in place:
                if (policy := place.value["policy"]) not in ("auto", "supervisor"):
                    raise place["model"].error(f"{policy} makes no call of its own, so it takes no model.")
                return getattr(speakers, policy)(self._settings.model(self._model(place, room)))
            case "speaker" if "policy" in place:
                return place.value["policy"]
            case "speaker" if names_python(place.value):
                return rules.function(place)
        return place.value

    def _member(self, place: Place, room: _Room) -> Member:
        if isinstance(place.value, str):
            with place.blamed():
                found = load_object(place.value, self._settings.folder)
                if not (isinstance(found, Member) or callable(found)):
                    raise ConfigError(f"{place.value} is not a function, an agent or a chat.")
                return found if isinstance(found, Member) else FunctionMember(found)
        key = id(room), place.value["name"]
        if key in self._building or len(self._building) > MAX_NESTING:
            chain = " > ".join(name for _, name in [*self._building, key][-5:])
            raise place.error(f"Delegation goes in a circle, or past {MAX_NESTING} levels: {chain}. Remove one step.")
        if key not in self._built:
            self._building.append(key)
            with place.blamed():
                self._built[key] = self._new_member(place, room)
            self._building.pop()
        return self._built[key]

    def _new_member(self, place: Place, room: _Room) -> Member:
        name, description = place.value["name"], place.value.get("description")
        if "agents" in place:
            return self._chat(place, name, room)
        if "sandbox" in place:
            from folkmoot.code.runner import CodeRunner

            return CodeRunner(**self._tool_options(place) | {"sandbox": self._sandbox(place["sandbox"])})
        if "a2a" in place:
            return self._remote_agent(place)
        if "human" in place:
            if not place.value["human"]:
                raise place["human"].error('For an agent, leave "human" out.')
            return Human(name, description=description)
        model = self._settings.model(self._model(place, room))
        options = {key: value for key, value in place.value.items() if key not in ("name", "model")}
        if "tools" in place:
            options["tools"] = [self._tool(one, room) for one in place["tools"].each()]
        if "hooks" in place:
            options["hooks"] = self._hooks(place["hooks"])
        if "instructions" in place and "python" in place["instructions"]:
            options["instructions"] = self._function(place["instructions"]["python"])
        if "output" in place:
            options["output"] = self._output(place["output"])
        return _made(lambda **given: Agent(name, model, **given), options, place, place)

    def _function(self, place: Place) -> Any:
        with place.blamed():
            found = load_object(place.value, self._settings.folder)
        if not callable(found):
            raise place.error(f"{place.value} is not a function.")
        return found

    def _hooks(self, place: Place) -> list[Hooks]:
        """A class is made once, so hooks that are named at two levels are the same, and run once."""
        hooks: list[Hooks] = []
        for one in place.each():
            with one.blamed():
                found = load_object(one.value, self._settings.folder)
                if isinstance(found, type) and issubclass(found, Hooks):
                    found = self._made_hooks.get(found) or self._made_hooks.setdefault(found, _instance_of(found))
                hooks += as_hooks([found], one.value)
        return hooks

    def _tool_options(self, place: Place) -> dict[str, Any]:
        """Its values, with any function that `needs_approval` names."""
        options = dict(place.value)
        if isinstance(options.get("needs_approval"), str):
            options["needs_approval"] = self._function(place["needs_approval"])
        return options

    def _output(self, place: Place) -> Any:
        if isinstance(place.value, str):
            with place.blamed():
                return load_object(place.value, self._settings.folder)
        from folkmoot.teamfile.outputs import output_type

        return output_type(place)

    def _tool(self, place: Place, room: _Room) -> Any:
        with place.blamed():
            if "delegate" in place:
                return self._delegate(place["delegate"], room)
            if "sandbox" in place:
                options = {key: value for key, value in self._tool_options(place).items() if key != "sandbox"}
                return self._sandbox(place["sandbox"]).as_tool(**options)
            if "a2a" in place:
                return self._remote_agent(place)
            if "mcp" in place:
                return self._mcp(place["mcp"])
            options = self._tool_options(place) if "python" in place else {"python": place.value}
            found = load_object(options.pop("python"), self._settings.folder)
            if not options:
                return as_tool(found)
            if not callable(found):
                raise ConfigError(f"Only a function takes {', '.join(options)}.")
            # What the function's own @tool says holds unless the file says otherwise.
            own: dict[str, Any] = {name: getattr(found, name) for name in _TOOL_SETTINGS if isinstance(found, Tool)}
            return tool(found, **{**own, **options})

    def _delegate(self, place: Place, room: _Room) -> Conversational[Any]:
        if isinstance(place.value, str) and not names_python(place.value):
            member = self._member(*_neighbour(place, room))
        else:
            self._rooms.append(own_room := _Room(room.model, outer=room))
            member = self._member(place, own_room)
        if not isinstance(member, Conversational):
            raise place.error(f'"{member.name}" can\'t be a delegate. Only an agent or a chat can.')
        return member

    def _sandbox(self, place: Place) -> Any:
        from folkmoot.code.sandbox import Sandbox

        options = {"kind": place.value} if isinstance(place.value, str) else dict(place.value)
        if "folder" in place:
            options["folder"] = self._settings.folder / options["folder"]
        if "env" in place:
            options["env"] = self._settings.table(place["env"])
        with place.blamed():
            return Sandbox(**options)

    def _remote_agent(self, place: Place) -> Member:
        from folkmoot.a2a import A2A

        remote = place["a2a"]
        options = dict(remote.value) | {key: value for key, value in place.value.items() if key != "a2a"}
        options["url"] = self._settings.text(remote["url"])
        if "headers" in remote:
            options["headers"] = self._settings.table(remote["headers"])
        return A2A(**options)

    def _mcp(self, place: Place) -> Any:
        from folkmoot.mcp import MCP

        settings, options = self._settings, self._tool_options(place)
        options |= {key: settings.table(place[key]) for key in ("env", "headers") if key in place}
        if "url" in place:
            options["url"] = settings.text(place["url"])
        if "only" in place:
            options["only"] = [one.value for one in place["only"].each()]
        if "command" in place:
            options["cwd"] = settings.folder / options.get("cwd", "")
            if isinstance(options["command"], list):
                options["command"] = [settings.text(part) for part in place["command"].each()]
        with place.blamed():
            server = MCP(**options)
        try:
            server.check()
        except ConfigError as error:
            settings.lacks.append(place.error(str(error)))
        return server


def _instance_of(hooks: type[Hooks]) -> Hooks:
    try:
        return hooks()
    except Exception as error:
        raise ConfigError(
            f"{hooks.__name__}() failed with {describe(error)}. Name an instance of it instead."
        ) from None


def _neighbour(place: Place, room: _Room | None) -> tuple[Place, _Room]:
    names: list[str] = []
    while room:
        if found := room.neighbours.get(fold(place.value)):
            return found
        names += [entry.value["name"] for entry, _ in room.neighbours.values()]
        room = room.outer
    raise place.error(f'"{place.value}" is not a member. {suggest(place.value, names)}')


def _made(make: Callable[..., T], options: dict[str, Any], place: Place, otherwise: Place) -> T:
    """`make(**options)`. An error is blamed on the option without which it would not be the same."""
    try:
        return make(**options)
    except ConfigError as error:
        problem = str(error)
    for suspect in sorted(options, key=lambda key: key not in ("transitions", "forbid", "until")):
        try:
            make(**{key: value for key, value in options.items() if key != suspect})
        except ConfigError as error:
            if str(error) == problem:
                continue
        raise place[suspect].error(problem)
    raise otherwise.error(problem)
