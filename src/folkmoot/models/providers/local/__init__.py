"""Models that run in this process, on llama.cpp."""

from folkmoot.models.providers.local.adapter import Local

__all__ = ["Local"]
