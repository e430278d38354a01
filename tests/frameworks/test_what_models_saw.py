"""The viewer shows another framework's requests as its provider received them."""

import json

import pytest

from folkmoot.events import CallStarted
from folkmoot.run.manage import on_store, read_run
from folkmoot.views.seen import what_was_seen


def as_sent(message):
    """A message that is more than plain text is shown as its JSON."""
    fields = json.loads(message["text"]) if message["text"].startswith("{") else {"content": message["text"]}
    return fields if message["role"] == fields.get("type") else {"role": message["role"], **fields}


@pytest.mark.parametrize(
    ("source", "arguments"),
    [("on_each_sdk.py", [sdk]) for sdk in ("openai", "anthropic", "google")]
    + [("on_pydantic_ai.py", ["openai-chat:gpt-6-luna"])],
)
def test_each_request_is_shown_with_the_messages_and_tools_that_were_sent(program, provider, source, arguments):
    made = program(source)
    done = made.exec("--max-usd", 1, arguments=arguments)
    assert done.status == 0, done.stderr

    log = on_store(made.store, lambda store: read_run(store, "job"))
    seen = [what_was_seen(log, event) for event in log.events if isinstance(event, CallStarted)]

    shown = [([*map(as_sent, one["messages"])], [json.loads(tool["schema"]) for tool in one["tools"]]) for one in seen]
    sent = [
        (asked.body.get("messages") or asked.body["contents"], asked.body.get("tools", [])) for asked in provider.asked
    ]
    assert len(sent) > 1
    assert sorted(json.dumps(one, sort_keys=True) for one in shown) == sorted(
        json.dumps(one, sort_keys=True) for one in sent
    )
    assert all(one["reply"]["text"] or one["reply"]["tool_calls"] for one in seen)
