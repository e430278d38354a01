"""`DeepAgent`: an ordinary agent with more tools. Its plan and files are in its folder, the rest in the journal."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from folkmoot import loops
from folkmoot.agent.agent import Agent, AgentSettings
from folkmoot.agent.instructions import Instructions
from folkmoot.agent.loop import by_wire_name
from folkmoot.agent.tools import Delegation, ToolLike
from folkmoot.code.workspace import MAX_FILE_BYTES, Workspace
from folkmoot.deep.files import PLAN, Files
from folkmoot.errors import ConfigError, require_count
from folkmoot.members.tool import Tool, Toolset
from folkmoot.models import Model
from folkmoot.prompts import files as wording
from folkmoot.run.scope import Scope
from folkmoot.values import fingerprint

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)  # so that a bare `DeepAgent` is a complete annotation
else:
    from typing import TypeVar

    T = TypeVar("T")


class DeepSettings(AgentSettings, total=False):
    """The optional keywords of `DeepAgent` that have no bearing on its type."""

    subagents: Sequence[Agent[Any]] | None
    page_size: int


class DeepAgent(Agent[T]):
    """An agent with a to-do plan, a folder that its file tools can't leave, and sub-agents that start afresh.

    Args:
        name: What other members and the bill call it.
        model: A `Model`, or its name.
        folder: Where its plan and files are kept.
        instructions: What it is to do, and how.
        description: What it is for, to a model that chooses speakers or delegates.
        tools: Those that it has beside the file tools.
        subagents: Each gains the file tools. The default is one "helper", with this agent's model and tools.
        output: The type of its answer.
        page_size: A tool result of more characters than this is moved to a file.
        max_tool_rounds: How many replies of one turn may call tools.
        **settings: The other keywords of `Agent`.
    """

    @overload
    def __init__(
        self: DeepAgent[str],
        name: str,
        model: Model | str,
        *,
        folder: str | os.PathLike[str],
        **settings: Unpack[DeepSettings],
    ) -> None: ...
    @overload
    def __init__(
        self,
        name: str,
        model: Model | str,
        *,
        folder: str | os.PathLike[str],
        output: type[T],
        **settings: Unpack[DeepSettings],
    ) -> None: ...
    @overload
    def __init__(
        self: DeepAgent[Any],
        name: str,
        model: Model | str,
        *,
        folder: str | os.PathLike[str],
        output: object,
        **settings: Unpack[DeepSettings],
    ) -> None: ...
    def __init__(
        self,
        name: str,
        model: Model | str,
        *,
        folder: str | os.PathLike[str],
        instructions: Instructions = "",
        description: str | None = None,
        tools: Sequence[ToolLike] = (),
        subagents: Sequence[Agent[Any]] | None = None,
        output: Any = str,
        page_size: int = 8000,
        max_tool_rounds: int = 100,
        **settings: Any,
    ) -> None:
        require_count("page_size", page_size, least=200)
        settings |= {"description": description, "output": output, "max_tool_rounds": max_tool_rounds}
        super().__init__(name, model, instructions=instructions, tools=tools, **settings)
        workspace = Workspace(folder)
        files, shelf = Files(workspace, page_size), _Shelf(workspace, page_size)
        if subagents is None:
            helper = Agent("helper", self.model, tools=self.tools)
            helper.guidance, helper.description = [wording.HELPER], wording.HELPER_DESCRIPTION
            subagents = [helper]

        def equip(agent: Agent[Any], *own: Tool) -> Agent[Any]:
            agent.tools = (*own, *files.tools(), *map(shelf.wrap, agent.tools))
            by_wire_name(agent.name, [tool for tool in agent.tools if isinstance(tool, Tool)])
            return agent

        for one in subagents:
            if type(one) is not Agent:
                raise ConfigError(f"A sub-agent is a plain Agent, not {one!r}. Put anything else in tools.")
            self.tools += (Delegation(equip(copy.copy(one))),)
        equip(self, files.plan_tool())
        delegating = wording.DELEGATING.format(names=" or ".join(one.name for one in subagents)) if subagents else ""
        self.guidance = [wording.METHOD.format(plan=PLAN), delegating]
        workspace.create()
        self.folder = workspace.root


@dataclass(frozen=True)
class _Shelf:
    """Moves long tool results to files. A file is named by its content, so writing it again changes nothing."""

    workspace: Workspace
    page: int

    def wrap(self, tool: Tool | Toolset) -> Tool | Toolset:
        return _ShelvedSet(tool, self) if isinstance(tool, Toolset) else self.wrap_one(tool)

    def wrap_one(self, tool: Tool) -> Tool:
        shelved = copy.copy(tool)  # a copy keeps its options, and a delegation stays one
        shelved.shorten = partial(self._shelve, tool.spec.name)
        return shelved

    async def _shelve(self, tool_name: str, text: str) -> str:
        if len(text) <= self.page:
            return text
        path = f"results/{tool_name}-{fingerprint(text)}.txt"
        readable = text.encode(errors="replace")[:MAX_FILE_BYTES].decode(errors="ignore")
        is_whole = len(readable) == len(text)
        where = (wording.SAVED_WHOLE if is_whole else wording.SAVED_IN_PART).format(path=path, size=len(readable))
        try:
            await loops.call(self.workspace.write, path, readable)
        except ConfigError as error:  # the tool has had its effect, so this must not end the run
            where = wording.NOT_SAVED.format(error=error)
        return wording.LONG_RESULT.format(size=len(text), where=where, start=text[: self.page // 8])


class _ShelvedSet(Toolset):
    def __init__(self, inner: Toolset, shelf: _Shelf) -> None:
        self.inner, self.shelf = inner, shelf
        self.name, self.setup = inner.name, inner.setup

    def check(self) -> None:
        self.inner.check()

    async def tools(self, scope: Scope) -> Sequence[Tool]:
        return [self.shelf.wrap_one(tool) for tool in await self.inner.tools(scope)]
