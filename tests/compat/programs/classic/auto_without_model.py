"""With no model anywhere, auto takes the next member in order."""
# needs: 0.2.40

from cast import meeting, parrot

meeting("in order", [parrot(name) for name in "abc"], max_round=5)
