"""What a chat prints. It is the program's own output, so it goes to standard output in AutoGen's layout."""

import sys
from typing import Any

from folkmoot.compat.autogen.code_utils import content_of, content_str
from folkmoot.messages import encodable, printable

YELLOW, GREEN, RED = 33, 32, 31


def show(*parts: str, end: str = "\n", colour: int | None = None) -> None:
    """Print text. On a terminal, a model's escape codes are not obeyed."""
    text = encodable("".join(parts))
    if sys.stdout is not None and sys.stdout.isatty():
        text = printable(text)
        text = f"\x1b[{colour}m{text}\x1b[0m" if colour else text
    print(text, end=end, flush=True)


def show_event(text: str) -> None:
    show("\n>>>>>>>> ", text, colour=RED)


def show_message(message: dict[str, Any], sender: str, recipient: str) -> None:
    show(f"{sender} (to {recipient}):\n", colour=YELLOW)
    for response in message.get("tool_responses") or ():
        show_message(response, sender, recipient)
    if message.get("tool_responses") and message.get("role") == "tool":
        return
    lines = [] if message.get("content") is None else [content_str(content_of(message))]
    if message.get("role") in ("function", "tool"):
        lines.insert(0, f"***** Result of {message.get('tool_call_id') or message.get('name')} *****")
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    for call in filter(None, [message.get("function_call"), *calls]):
        lines += [f"***** Call to {call.get('name')} *****", str(call.get("arguments", ""))]
    show("\n".join(lines), "\n\n", "-" * 80)
