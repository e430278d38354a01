"""Messages, agents and probes that the `autogen_core` programs share."""

import asyncio
import contextlib
import inspect
import logging
import socket
from dataclasses import dataclass

from autogen_core import MessageContext, RoutedAgent, SingleThreadedAgentRuntime, message_handler
from probe import note


@dataclass
class Text:
    text: str


@dataclass
class Number:
    value: int


class Echo(RoutedAgent):
    """Answers with its own id, and fails when told to. `heard` is shared by all instances."""

    heard: list[str] = []  # noqa: RUF012

    def __init__(self):
        super().__init__("Repeats what it hears.")
        self.count = 0

    @message_handler
    async def on_text(self, message: Text, ctx: MessageContext) -> Text:
        self.count += 1
        Echo.heard.append(f"{self.id}: {message.text}")
        if message.text == "fail":
            raise KeyError("as asked")
        return Text(f"{self.id} #{self.count}: {message.text}")


def heard():
    """What the echoes have heard since this was last asked."""
    said, Echo.heard[:] = list(Echo.heard), []
    return said


async def outcome(label, work, *fragments):
    """Note what `work` gives, or the type of what it raises and which of `fragments` the message has."""
    try:
        value = work() if callable(work) else work
        value = await value if inspect.isawaitable(value) else value
    except BaseException as error:
        note(label, ["raised", type(error).__name__, *(part for part in fragments if part in str(error))])
    else:
        note(label, value if isinstance(value, list | dict | str | int | None) else repr(value))


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def running(**options):
    runtime = SingleThreadedAgentRuntime(**options)
    runtime.start()
    yield runtime
    await runtime.stop_when_idle()


class Logged(logging.Handler):
    """What the `autogen_core` logger says from now on."""

    def __init__(self):
        super().__init__()
        self.records = []
        logging.getLogger("autogen_core").addHandler(self)
        logging.getLogger("autogen_core").setLevel(logging.INFO)

    def emit(self, record):
        if record.name == "autogen_core":
            self.records.append(record)

    def levels(self, fragment):
        return sorted({record.levelname for record in self.records if fragment in record.getMessage()})

    def errors(self):
        found, self.records = self.records, []
        return sorted({type(r.exc_info[1]).__name__ for r in found if r.exc_info and r.levelname == "ERROR"})


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"
