from folkmoot import Agent
from folkmoot.testing import ScriptedModel


def agent(name, *replies, **options):
    """An agent that gives these replies, or with none, a new one each turn."""
    model = ScriptedModel(replies or (lambda request: f"{name} speaks after {len(request.items)} items."))
    return Agent(name, model, **options)


def order(result):
    return [message.speaker for message in result.messages[1:]]


async def watch(runnable, task="Go.", **options):
    """The result, and the events before it."""
    *events, finished = [event async for event in runnable.stream(task, **options)]
    return finished.result, events


def notices(events):
    return [event.code for event in events if event.kind == "notice"]
