"""The teams that the protocols' benchmark serves."""

import asyncio

from folkmoot import Agent, Chat
from folkmoot.testing import ScriptedModel

CLIENTS, CHAT_TURNS, PIECES, WARM_UP = 200, 5, 10, "Warm up."


def answer_to(task):
    """Each client's answer is its own, so one that got another's would be noticed."""
    return f"On {task} " + "It bears on what was said before, and on what follows. " * 8 + "That is all."


class Streaming(ScriptedModel):
    """Writes each reply in pieces. No run gets its first until all have asked, so all of them are live at once."""

    def __init__(self):
        super().__init__(
            lambda request: answer_to(request.items[0].text.removeprefix("user: ").partition("\n")[0]), price=(1, 2)
        )
        self.asked, self.all_begun = 0, asyncio.Event()

    async def complete(self, request, on_text=None):
        reply = await super().complete(request)
        self.requests.clear()
        if WARM_UP not in reply.text:
            self.asked += 1
            if self.asked == CLIENTS:
                self.all_begun.set()
            await self.all_begun.wait()
        size = -(-len(reply.text) // PIECES)
        for start in range(0, len(reply.text), size):
            await asyncio.sleep(0.02)
            on_text(reply.text[start : start + size])
        return reply


_model = Streaming()
agent = Agent("agent", _model)
chat = Chat([Agent(name, _model) for name in ("researcher", "writer", "critic")], max_turns=CHAT_TURNS)
