"""Messages that stand where a provider needs one and the conversation has none."""

BLANK = "(nothing)"
CONTINUE = "(Continue.)"
OPENING = "(The conversation begins.)"
