"""The teams that the server's benchmark serves and stores."""

import asyncio
import itertools

from folkmoot import Agent, Chat
from folkmoot.testing import ScriptedModel

LIVE_RUNS, LIVE_TURNS, LATENCY = 200, 10, 0.2

_numbers = itertools.count(1)
_all_begun = asyncio.Event()


def _reply(request):
    return f"Point {next(_numbers)} is **important**. " + "It bears on what was said before, and on what follows. " * 9


async def _slow_reply(request):
    """No run gets its first reply until all have asked, so all of them are live at once."""
    if len(_slow.requests) >= LIVE_RUNS:
        _all_begun.set()
    await _all_begun.wait()
    await asyncio.sleep(LATENCY)
    return _reply(request)


def chat(turns, model=None):
    model = model or ScriptedModel(_reply, price=(1, 2))
    return Chat([Agent(name, model) for name in ("researcher", "writer", "critic")], max_turns=turns)


_slow = ScriptedModel(_slow_reply, price=(1, 2))
live = chat(LIVE_TURNS, _slow)
