"""Keyed actors, in one process or across machines."""

from folkmoot.actors.actor import Actor, handler
from folkmoot.actors.letter import ActorError, ActorId
from folkmoot.actors.runtime import Runtime

__all__ = ["Actor", "ActorError", "ActorId", "Runtime", "handler"]
