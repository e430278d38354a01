"""What the compared programs use to script a model and to say what they saw. It runs in every environment.

A word that starts with "#" is a tag. The server records the tags in each request, which shows what a model was told
without recording anyone's prompt.
"""

import builtins
import contextlib
import io
import json
import os
import sys
from urllib.request import urlopen

SERVER = os.environ["PROBE_SERVER"]


def _post(path, value):
    with urlopen(f"{SERVER}/{path}", json.dumps(value).encode()) as response:
        return json.load(response)


def model(label, *replies, **settings):
    """The name, key and address of a model that gives these replies in order, and then repeats the last.

    A reply is text, a message such as `calls` makes, or an HTTP status.
    """
    _post(f"{label}/script", replies)
    return {"model": "gpt-4o-mini", "api_key": "sk-test", "base_url": f"{SERVER}/{label}", **settings}


def llm(label, *replies, **settings):
    """A flat `llm_config`. Version 0.2.40 caches replies unless told not to."""
    return model(label, *replies, **{"cache_seed": None, **settings})


def calls(*wanted):
    """A reply that calls tools, each given as `(name, arguments)`."""
    functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in wanted]
    return {"tool_calls": [{"id": f"call_{n}", "type": "function", "function": f} for n, f in enumerate(functions)]}


def note(label, value=None):
    """Record `value`, along with the model calls and the printing since the last note."""
    print("\n@@", json.dumps([label, value, _post("calls", None)]), flush=True)


def attempt(label, work):
    """Note the type of what `work` raises."""
    try:
        work()
    except Exception as error:
        note(label, type(error).__name__)
    else:
        note(label, "no error")


def said(messages):
    """Messages in brief. An error's own wording is not compared."""
    return [f"{m.get('name')}/{m['role']}: {brief(m.get('content'))}" for m in messages]


def brief(text):
    return "Error: ..." if isinstance(text, str) and text.startswith("Error: ") else text


def quietly():
    """Keep what is printed meanwhile out of the recording."""
    return contextlib.redirect_stdout(io.StringIO())


def typing_in(*answers):
    """Play a person at the keyboard. Returns the answers not yet given."""
    left = list(answers)
    builtins.input = lambda prompt="": left.pop(0)
    return left


def _stay_local(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", b"127.0.0.1", b"localhost"):
        raise RuntimeError(f"A compared program may not reach {arguments[0]}.")


sys.addaudithook(_stay_local)
