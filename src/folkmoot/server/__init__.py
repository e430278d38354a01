"""The HTTP API and the viewer, as an ASGI app to serve or to mount."""

from folkmoot.errors import needs_extra

with needs_extra("server"):
    from folkmoot.server.app import create_app

__all__ = ["create_app"]
