"""`DeepAgent`: an ordinary agent with more tools. Its plan and files are in its folder, the rest in the journal."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from folkmoot import loops
from folkmoot.agent.agent import Agent
from folkmoot.agent.tools import Tool, ToolLike, Toolset, as_tool
from folkmoot.code.workspace import MAX_FILE_BYTES, Workspace
from folkmoot.deep.files import PLAN, Files
from folkmoot.errors import ConfigError, require_count
from folkmoot.messages import Image
from folkmoot.models import Model
from folkmoot.run.scope import Scope
from folkmoot.values import as_text, fingerprint

T = TypeVar("T")

_METHOD = f"""\
For a job of several steps, first call write_plan, and call it again as tasks get done. It is kept in {PLAN}.
Keep notes and drafts in files, and search them rather than reading them whole. Paths are relative to your folder."""
_DELEGATING = "Hand a self-contained task to {names}. They see your files but not this conversation."
_HELPER = (
    "Do the one task you are given. Put anything long in a file. Reply with your findings in brief, and the paths."
)


class DeepAgent(Agent[T]):
    """An agent with a to-do plan, a folder that its file tools can't leave, and sub-agents that start afresh.

    Each of `subagents` gains the file tools; the default is one "helper" with this agent's model and tools. A tool
    result of more than `page_size` characters is moved to a file. Other `settings` are those of `Agent`.
    """

    def __init__(
        self,
        name: str,
        model: Model | str,
        *,
        folder: str | os.PathLike[str],
        instructions: str = "",
        description: str | None = None,
        tools: Sequence[ToolLike] = (),
        subagents: Sequence[Agent[Any]] | None = None,
        output: type[T] | Any = str,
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
            about = "Does one task with your files and tools, and reports back in brief."
            subagents = [Agent("helper", self.model, instructions=_HELPER, description=about, tools=self.tools)]

        def equip(agent: Agent[Any], *own: Tool) -> Agent[Any]:
            agent.tools = (*own, *files.tools(), *map(shelf.wrap, agent.tools))
            agent._by_wire_name([tool for tool in agent.tools if isinstance(tool, Tool)])
            return agent

        for one in subagents:
            if type(one) is not Agent:
                raise ConfigError(f"A sub-agent is a plain Agent, not {one!r}. Put anything else in tools.")
            self.tools += (as_tool(equip(copy.copy(one))),)
        equip(self, files.write_plan)
        delegating = _DELEGATING.format(names=" or ".join(one.name for one in subagents)) if subagents else ""
        self.instructions = "\n\n".join(filter(None, [instructions, _METHOD, delegating]))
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
        async def call(scope: Scope, arguments: dict[str, Any]) -> Any:
            value = await tool.call(scope, arguments)
            if any(isinstance(part, Image) for part in (value if isinstance(value, list | tuple) else [value])):
                return value
            text = scope.journal.redact(as_text(value))
            if len(text) <= self.page:
                return text
            path = f"results/{tool.spec.name}-{fingerprint(text)}.txt"
            readable = text.encode(errors="replace")[:MAX_FILE_BYTES].decode(errors="ignore")
            where = f"is in {path}" if len(readable) == len(text) else f"the first {len(readable):,} are in {path}"
            try:
                await loops.call(self.workspace.write, path, readable)
            except ConfigError as error:  # the tool has had its effect, so this must not end the run
                where = f"could not be saved ({error})"
            return f"The result has {len(text):,} characters, and {where}. It begins:\n{text[: self.page // 8]}"

        shelved = copy.copy(tool)  # a copy keeps its options, and a delegation stays one
        shelved.call = call  # type: ignore[method-assign]
        return shelved


@dataclass(frozen=True)
class _ShelvedSet(Toolset):
    inner: Toolset
    shelf: _Shelf

    async def tools(self, scope: Scope) -> Sequence[Tool]:
        return [self.shelf.wrap_one(tool) for tool in await self.inner.tools(scope)]
