"""Keyed actors, in one process or across machines."""

from folkmoot.actors.actor import Actor
from folkmoot.actors.addresses import ActorId
from folkmoot.actors.errors import ActorError
from folkmoot.actors.handlers import handler
from folkmoot.actors.runtime import Runtime

__all__ = ["Actor", "ActorError", "ActorId", "Runtime", "handler"]
