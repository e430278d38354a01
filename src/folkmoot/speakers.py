"""Ways to choose who speaks next. Each name also works as a string, and transitions bind them all."""

from folkmoot.chat.policies import auto, handoff, manual, nominate, random, round_robin, supervisor

__all__ = ["auto", "handoff", "manual", "nominate", "random", "round_robin", "supervisor"]
