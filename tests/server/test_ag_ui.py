"""A served team as an AG-UI front end sees it. Every event is read by the protocol's own models."""

from itertools import count

import pytest
from ag_ui import core as ui
from pydantic import TypeAdapter

from folkmoot import Agent, Budget, Chat, Human, step
from tests.server.serving import pair
from tests.server.shop import as_
from tests.support.programs import wait_until

EVENT = TypeAdapter(ui.Event)
IDS = count()


class Thread:
    """Keeps a thread's messages as a client does, and holds each stream to the protocol's rules of order."""

    def __init__(self, shop, team, name="nobody"):
        self.shop, self.team, self.name, self.messages, self.id = shop, team, name, [], f"thread-{next(IDS)}"

    def events(self, **fields):
        given = ui.RunAgentInput(thread_id=self.id, run_id=f"run-{next(IDS)}", messages=self.messages, **fields)
        body = given.model_dump(mode="json", by_alias=True)
        with self.shop.client.stream("POST", f"ag-ui/{self.team}", json=body, headers=as_(self.name)) as response:
            assert response.status_code == 200
            yield from (EVENT.validate_json(line[6:]) for line in response.iter_lines() if line.startswith("data: "))

    def run(self, **fields):
        first, *middle, last = self.events(**fields)
        assert (first.type, last.type in ("RUN_FINISHED", "RUN_ERROR")) == ("RUN_STARTED", True)
        opened = {}
        for event in middle:
            match event.type:
                case "TEXT_MESSAGE_START":
                    opened[event.message_id] = self._add(ui.AssistantMessage(id=event.message_id, name=event.name))
                case "TEXT_MESSAGE_CONTENT":
                    opened[event.message_id].content = (opened[event.message_id].content or "") + event.delta
                case "TEXT_MESSAGE_END":
                    del opened[event.message_id]
                case "TOOL_CALL_START":
                    opened[event.tool_call_id] = function = ui.FunctionCall(name=event.tool_call_name, arguments="")
                    calls = [ui.ToolCall(id=event.tool_call_id, function=function)]
                    self._add(ui.AssistantMessage(id=event.tool_call_id, tool_calls=calls))
                case "TOOL_CALL_ARGS":
                    opened[event.tool_call_id].arguments += event.delta
                case "TOOL_CALL_END":
                    del opened[event.tool_call_id]
                case "TOOL_CALL_RESULT":
                    assert event.tool_call_id in [said.id for said in self.messages]
                    self._add(
                        ui.ToolMessage(id=event.message_id, content=event.content, tool_call_id=event.tool_call_id)
                    )
                case other:
                    pytest.fail(f"{other} in the middle of a run")
        assert not opened
        return last

    def _add(self, said):
        assert said.id not in [earlier.id for earlier in self.messages]
        self.messages.append(said)
        return said

    def type(self, text):
        self._add(ui.UserMessage(id=f"message-{next(IDS)}", content=text))

    def say(self, text):
        self.type(text)
        return self.run()

    def answer(self, paused, payload=None, status="resolved"):
        entries = [
            ui.ResumeEntry(interrupt_id=one.id, status=status, payload=payload) for one in paused.outcome.interrupts
        ]
        return self.run(resume=entries)

    def shown(self):
        calls = lambda said: [f"{one.function.name}{one.function.arguments}" for one in said.tool_calls]  # noqa: E731
        return [said.content or calls(said)[0] for said in self.messages]


def test_a_reply_streams_as_it_is_written(shop):
    shop.open()
    shop.model.held = True
    thread = Thread(shop, "echo")
    thread.type("Hello.")
    events = thread.events()

    early = next(event for event in events if event.type == "TEXT_MESSAGE_CONTENT")
    shop.model.held = False
    rest = list(events)

    assert (early.delta, "".join(getattr(event, "delta", "") for event in rest)) == ("Heard:", " Hello.")
    assert (rest[-1].result, rest[-1].usage[0].total_tokens) == ("Heard: Hello.", shop.runs()[0]["tokens"])


def test_each_message_of_a_chat_names_its_speaker(shop):
    shop.open(pair(turns=3))
    thread = Thread(shop, "chat")

    assert thread.say("Go.").outcome.type == "success"
    assert [(said.name, said.content) for said in thread.messages[1:]] == [
        ("ann", "Reply 1."),
        ("bob", "Reply 2."),
        ("ann", "Reply 3."),
    ]


def test_a_thread_is_one_conversation_through_an_edited_approval_and_a_restart(shop):
    shop.open()
    thread = Thread(shop, "desk")

    paused = thread.say("A refund.")
    (interrupt,) = paused.outcome.interrupts
    assert (interrupt.reason, interrupt.tool_call_id) == ("tool_call", thread.messages[-1].tool_calls[0].id)
    shop.restart()
    assert thread.answer(paused, {"approved": True, "editedArgs": {"amount": "lots"}}).type == "RUN_ERROR"
    assert thread.answer(paused, {"approved": True, "editedArgs": {}}).type == "RUN_ERROR"
    for _ in range(2):
        assert thread.answer(paused, {"approved": True, "editedArgs": {"amount": 50}}).outcome.type == "success"
    thread.say("Thanks.")

    assert shop.refunds == [(None, 50)]
    assert thread.shown()[:2] == ["A refund.", 'refund{"amount": 80}']
    assert [said.role for said in thread.messages] == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert "Paid 50." in thread.shown()[-1]


def test_a_late_answer_cannot_approve_a_later_run_s_call(shop):
    shop.open()
    thread = Thread(shop, "desk")
    first = thread.say("A refund.")
    thread.answer(first, {"approved": True})
    thread.say("Another refund.")

    thread.answer(first, {"approved": True})

    assert (shop.refunds, shop.statuses()) == ([(None, 80)], ["waiting", "done"])


def test_an_abandoned_approval_is_declined_and_an_abandoned_question_cancels_the_run(shop):
    shop.open(Chat([Agent("ann", shop.model), Human("you")], max_turns=3))
    desk, chat = Thread(shop, "desk"), Thread(shop, "chat")

    assert desk.answer(desk.say("A refund."), status="cancelled").outcome.type == "success"
    assert chat.answer(chat.say("Plan a trip."), status="cancelled").outcome.type == "cancelled"
    assert chat.answer(chat.say("Plan a meal."), "Soup.").outcome.type == "success"
    assert shop.refunds == []


def test_a_new_message_on_a_paused_thread_is_an_error_and_a_repeated_one_costs_nothing(shop):
    shop.open()
    thread = Thread(shop, "desk")
    paused = thread.say("A refund.")

    assert thread.run().outcome == paused.outcome
    assert thread.say("Hello?").code == "conflict"
    assert (len(shop.model.requests), shop.statuses()) == (1, ["waiting"])


def test_a_thread_that_began_elsewhere_brings_its_history(shop):
    shop.open()
    thread = Thread(shop, "echo")
    thread.type("Earlier.")

    assert thread.say("Now.").result == "Heard: Earlier.\n\nNow."


def test_a_step_s_result_is_a_message(shop):
    @step
    def shout(text: str) -> str:
        return text.upper()

    shop.open(shout)
    thread = Thread(shop, "shout")
    thread.say("one")
    thread.say("two")

    assert thread.shown() == ["one", "ONE", "two", "TWO"]


def test_hanging_up_cancels_the_run_and_the_thread_goes_on(shop):
    shop.open()
    shop.model.held = True
    thread = Thread(shop, "echo")
    thread.type("One.")
    events = thread.events()
    next(events)
    events.close()

    wait_until(lambda: shop.statuses() == ["cancelled"])
    shop.model.held = False
    assert "Two." in thread.say("Two.").result


def test_a_customer_cannot_approve_their_own_refund_but_hears_once_staff_have(shop):
    shop.open_to_callers()
    thread = Thread(shop, "desk", "alice")

    paused = thread.say("A refund.")
    assert [one.reason for one in paused.outcome.interrupts] == ["folkmoot:review"]
    assert thread.answer(paused, {"approved": True}).code == "forbidden"
    assert (thread.answer(paused).outcome, shop.refunds) == (paused.outcome, [])
    shop.approve()
    assert (thread.answer(paused).result, shop.refunds) == ("Result: Paid 80.", [("alice", 80)])


def test_each_failure_is_a_run_error(shop):
    client = shop.open(budget=Budget(requests=0))
    body = {"threadId": "t", "runId": "r", "messages": []}

    for path, given, status in [("ag-ui/nobody", body, 404), ("ag-ui/echo", {"threadId": 5}, 400)]:
        response = client.post(path, json=given)
        assert (response.status_code, EVENT.validate_json(response.text).type) == (status, "RUN_ERROR")
    assert Thread(shop, "echo").run().code == "invalid"
    assert Thread(shop, "echo").say("Go.").code == "budget"
    shop.model.held = True
    shop.open(max_runs=1).start(team="echo")
    assert Thread(shop, "echo").say("Go.").code == "full"
