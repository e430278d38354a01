"""A sandbox as an agent's tool."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal

from folkmoot.agent.tools import tool
from folkmoot.code.blocks import CodeBlock, code_blocks
from folkmoot.code.outcome import Outcome
from folkmoot.members.tool import NeedsApproval, Tool
from folkmoot.prompts import code as wording


def code_tool(
    run: Callable[[Sequence[CodeBlock]], Awaitable[Outcome]],
    languages: Sequence[str],
    summary: str,
    name: str,
    *,
    needs_approval: NeedsApproval,
    retry_safe: bool,
) -> Tool:
    """A tool that gives a model's script to `run`. `summary` is what the model should know of the sandbox."""

    async def python(code: str) -> str:
        return await either(code)

    async def either(code: str, language: Literal["python", "shell"] = "python") -> str:
        fenced = code_blocks(code) if code.lstrip().startswith("```") else []  # models fence code out of habit
        blocks = [CodeBlock(block.code, block.language or language) for block in fenced]
        return str(await run(blocks or [CodeBlock(code, language)]))

    description = wording.TOOL.format(sandbox=summary)
    decorate = tool(name=name, description=description, retry_safe=retry_safe, needs_approval=needs_approval)
    made: Tool = decorate(either) if "shell" in languages else decorate(python)
    made.setup = {"name": name, "languages": list(languages)}
    return made
