"""A sandbox as a chat member. It runs code as a tool call, so that is journaled, budgeted and in doubt like any."""

import json
from typing import Any

from folkmoot.agent.calling import run_calls
from folkmoot.code.blocks import CodeBlock, code_blocks
from folkmoot.code.sandbox import Sandbox
from folkmoot.errors import ConfigError
from folkmoot.events import Recorded, ToolEnded, ToolStarted
from folkmoot.members.member import Member
from folkmoot.members.tool import NeedsApproval, Tool
from folkmoot.members.turn import Speech, Turn
from folkmoot.members.view import View
from folkmoot.messages import Message
from folkmoot.models import ToolCall
from folkmoot.prompts import code as wording
from folkmoot.run.scope import Scope
from folkmoot.values import plain

_FORMAT_1_SUCCESS = "The code succeeded"  # format 1 stored no exit code


class CodeRunner(Member):
    """A chat member that runs the code blocks of the last message, and says what came of them. It calls no model.

    Args:
        name: What the other members call it.
        sandbox: Where the code runs. By default, `Sandbox()`.
        description: What it is for, to a model that chooses speakers.
        needs_approval: Whether a person is asked before any code runs.
        retry_safe: Whether code that a crash cut off may run again. By default, if the sandbox leaves no trace.
    """

    of = "runner"
    has_a_say = False

    def __init__(
        self,
        name: str = "runner",
        sandbox: Sandbox | None = None,
        *,
        description: str | None = None,
        needs_approval: NeedsApproval = False,
        retry_safe: bool | None = None,
    ) -> None:
        if not isinstance(sandbox, Sandbox | None):
            raise ConfigError(f'sandbox must be a Sandbox, such as Sandbox("bubblewrap"), not {sandbox!r}.')
        self.sandbox = sandbox or Sandbox()
        super().__init__(name, description, wording.RUNNER.format(languages=" and ".join(self.sandbox.languages)))
        self._tool = _RunBlocks(self.sandbox)
        self._tool.needs_approval = needs_approval
        self._tool.retry_safe = self.sandbox.leaves_no_trace if retry_safe is None else retry_safe

    async def speak(self, turn: Turn, view: View) -> Speech:
        started, blocks = turn.scope.journal.find(ToolStarted, turn.scope.at(0)), self._work(turn.messages[-1])
        if not (started or blocks):
            fences = " or ".join(f"```{language}" for language in self.sandbox.languages)
            return Speech(Message(self.name, wording.NO_CODE.format(fences=fences)))
        arguments = started.arguments if started else json.dumps({"blocks": plain(blocks)}, ensure_ascii=False)
        call = ToolCall("code", self._tool.name, arguments)
        (result,) = await run_calls(turn.scope, self.name, [call], {call.name: self._tool})
        return Speech(Message(self.name, result.text))

    def has_work_in(self, message: Message) -> bool:
        return bool(self._work(message))

    def succeeded(self, scope: Scope) -> bool:
        if exit_code := scope.journal.find(Recorded, f"{scope.at(0)}.exit"):
            return bool(exit_code.value == 0)
        ended = scope.journal.find(ToolEnded, scope.at(0))
        return ended is not None and ended.text.startswith(_FORMAT_1_SUCCESS)

    def _work(self, message: Message) -> list[CodeBlock]:
        """Other blocks, such as sample output, are prose. So is anything that the code itself printed."""
        blocks = code_blocks(message.text) if message.speaker != self.name else []
        return [block for block in blocks if block.kind in ("python", "shell") or block.filename]


class _RunBlocks(Tool):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__("run_code", "", {})  # no model is offered it
        self._sandbox = sandbox

    def read(self, arguments: str) -> dict[str, Any]:
        return {"blocks": [CodeBlock(**block) for block in json.loads(arguments)["blocks"]]}

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> str:
        outcome = await self._sandbox.run_blocks(arguments["blocks"])
        scope.journal.add(Recorded(scope.at("exit"), "exit code", "", outcome.exit_code))
        return str(outcome)
