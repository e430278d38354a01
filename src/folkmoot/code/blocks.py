"""Finding the fenced code blocks in Markdown, in one pass over its lines.

A block that is never closed is no block: it is what a cut-off reply looks like, and half a script must not run.
"""

import re
from dataclasses import dataclass

_ALIASES = {
    "py": "python",
    "py3": "python",
    "python3": "python",
    "bash": "shell",
    "sh": "shell",
}
# Every repeat is possessive, so that a line is read once however it fails to match.
_FENCE = re.compile(r"(?P<lead>[ \t]*+(?:(?:[-*+]|\d{1,9}+[.)])[ \t]++)?+)(?P<marks>`{3,}+|~{3,}+)(?P<info>.*+)")
_LANGUAGE = re.compile(r"[\s{.]*+([\w+#-]*+)")
_FILENAME = re.compile(r"\s*+(?:#|//|--|<!--|/\*)\s*+filename\s*+:(.*+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class CodeBlock:
    """Some code, and the language that its fence named, in lower case ("" for none)."""

    code: str
    language: str = "python"

    @property
    def kind(self) -> str:
        """The language under one spelling: "python" for "py", "shell" for "sh" and "bash"."""
        language = self.language.strip().lower()
        return _ALIASES.get(language, language)

    @property
    def filename(self) -> str | None:
        """The name in a first line such as `# filename: plot.py`. It is a model's word: give it to a `Workspace`."""
        named = _FILENAME.match(self.code.lstrip().partition("\n")[0])
        return (named[1].strip().removesuffix("-->").removesuffix("*/").strip() or None) if named else None


def code_blocks(markdown: str) -> list[CodeBlock]:
    """The closed blocks of `markdown`, in order. Those inside a list lose the list's indentation."""
    blocks = []
    opener: re.Match[str] | None = None
    lines: list[str] = []
    for line in re.split(r"\r\n?|\n", markdown.removeprefix("\ufeff")):
        fence = _FENCE.match(line)
        if opener is None:
            if fence and "`" not in fence["info"]:  # with a backtick after it, it is inline code
                opener, lines = fence, []
        elif fence and _closes(fence, opener):
            language = _LANGUAGE.match(opener["info"])
            blocks.append(CodeBlock("".join(lines), language[1].lower() if language else ""))
            opener = None
        else:
            indent = len(line) - len(line.lstrip(" \t"))
            lines.append(line[min(indent, opener.end("lead")) :] + "\n")
    return blocks


def _closes(fence: re.Match[str], opener: re.Match[str]) -> bool:
    """As in CommonMark: the same mark, at least as many, alone on the line, and not indented as code."""
    width = opener.end("marks") - opener.start("marks")
    return (
        fence["marks"][0] == opener.string[opener.start("marks")]
        and len(fence["marks"]) >= width
        and not (fence["lead"] + fence["info"]).strip()
        and fence.end("lead") < opener.end("lead") + 4
    )
