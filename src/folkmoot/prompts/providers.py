"""What an adapter says to a model where its provider's format has no place for something."""

from collections.abc import Iterable

# Stands for a tool's blank result, which some providers reject and any model may misread.
NO_OUTPUT = "(no output)"

# The model's own turn between a tool's result and a user's message, for a server that needs one.
ACKNOWLEDGEMENT = "Noted."


def attachments_from(tools: Iterable[str], *, images_only: bool) -> str:
    """Heads the files that tools returned, where they must travel in a user's message."""
    return f"[{'Images' if images_only else 'Files'} from {', '.join(tools)}]"
