"""AutoGen's names, on folkmoot's budget and journal."""

from folkmoot.compat.aliases import install

__all__ = ["install"]
