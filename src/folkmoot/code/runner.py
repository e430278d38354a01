"""A sandbox as an agent's tool, and as a chat member.

The member runs its code as a tool call too, so both are journaled, budgeted and treated alike after a crash.
"""

import json
from typing import Literal

from folkmoot.agent.calling import run_calls
from folkmoot.agent.tools import Tool, tool
from folkmoot.code.blocks import CodeBlock, code_blocks
from folkmoot.code.outcome import SUCCEEDED
from folkmoot.code.sandbox import Sandbox
from folkmoot.errors import ConfigError
from folkmoot.members.member import Member, Seat, Turn
from folkmoot.messages import Message
from folkmoot.models import ToolCall
from folkmoot.values import plain


class CodeRunner(Member):
    """A chat member that runs the code blocks of the last message, and says what came of them. It calls no model."""

    has_a_say = False

    def __init__(
        self,
        name: str = "runner",
        sandbox: Sandbox | None = None,
        *,
        description: str | None = None,
        needs_approval: bool = False,
        retry_safe: bool | None = None,
    ) -> None:
        if not isinstance(sandbox, Sandbox | None):
            raise ConfigError(f'sandbox must be a Sandbox, such as Sandbox("bubblewrap"), not {sandbox!r}.')
        self.sandbox = sandbox = sandbox or Sandbox()
        languages = " and ".join(sandbox.languages)
        super().__init__(
            name, description or f"Runs the {languages} code blocks of the last message. It writes no code."
        )

        async def run_code(blocks: list[CodeBlock]) -> str:
            return str(await sandbox.run_blocks(blocks))

        safe = sandbox.leaves_no_trace if retry_safe is None else retry_safe
        self._tool = tool(run_code, retry_safe=safe, needs_approval=needs_approval)

    def seat(self) -> Seat:
        async def speak(turn: Turn) -> Message:
            blocks = self._work(turn.messages[-1])
            if not blocks:
                fences = " or ".join(f"```{language}" for language in self.sandbox.languages)
                return Message(self.name, f"The last message has no code to run. Put it in a closed {fences} block.")
            call = ToolCall("code", self._tool.name, json.dumps({"blocks": plain(blocks)}, ensure_ascii=False))
            (result,) = await run_calls(turn.scope, self.name, [call], {call.name: self._tool})
            return Message(self.name, result.text)

        return speak

    def has_work_in(self, message: Message) -> bool:
        return bool(self._work(message))

    def succeeded(self, message: Message) -> bool:
        return message.text.startswith(SUCCEEDED)

    def _work(self, message: Message) -> list[CodeBlock]:
        """Other blocks, such as sample output, are prose. So is anything that the code itself printed."""
        blocks = code_blocks(message.text) if message.speaker != self.name else []
        return [block for block in blocks if block.kind in ("python", "shell") or block.filename]


def code_tool(sandbox: Sandbox, name: str, *, needs_approval: bool, retry_safe: bool) -> Tool:
    async def python(code: str) -> str:
        return await either(code)

    async def either(code: str, language: Literal["python", "shell"] = "python") -> str:
        fenced = code_blocks(code) if code.lstrip().startswith("```") else []  # models fence code out of habit
        blocks = [CodeBlock(block.code, block.language or language) for block in fenced]
        return str(await sandbox.run_blocks(blocks or [CodeBlock(code, language)]))

    description = f"Run a script and get what it prints. Variables are not kept between calls. {sandbox.summary}"
    decorate = tool(name=name, description=description, retry_safe=retry_safe, needs_approval=needs_approval)
    return decorate(either) if "shell" in sandbox.languages else decorate(python)
