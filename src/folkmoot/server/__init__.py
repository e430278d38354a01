"""The HTTP API, the protocols and the viewer, as an ASGI app to serve or to mount."""

from folkmoot.errors import needs_extra
from folkmoot.service.callers import Caller

with needs_extra("server"):
    from folkmoot.server.app import create_app

__all__ = ["Caller", "create_app"]
