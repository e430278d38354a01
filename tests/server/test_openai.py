"""A served team, driven by the official OpenAI client."""

import base64
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from folkmoot import Agent, Blocked, Budget, Chat, Hooks, Human, ModelError, step
from folkmoot.server.protocols import openai as protocol
from folkmoot.testing import ScriptedModel
from tests.server.serving import TOKEN, pair
from tests.support.programs import wait_until


class FrontEnd:
    """Keeps a chat, and sends all of it each time."""

    def __init__(self, shop, model, key="none", **options):
        self.shop, self.model, self.key, self.options, self.messages = shop, model, key, options, []

    def send(self, **options):
        client = openai.OpenAI(base_url=f"{self.shop.client.url}v1", api_key=self.key, max_retries=0)
        return client.chat.completions.create(model=self.model, messages=self.messages, **self.options, **options)

    def say(self, text):
        self.messages.append({"role": "user", "content": text})
        self.reply = self.send()
        self.messages.append({"role": "assistant", "content": self.reply.choices[0].message.content})
        return self.messages[-1]["content"]

    def stream(self, text, **options):
        self.messages.append({"role": "user", "content": text})
        return self.send(stream=True, **options)


def content(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def test_the_teams_are_the_models(shop):
    client = openai.OpenAI(base_url=f"{shop.open(token=TOKEN).url}v1", api_key=TOKEN)

    assert [model.id for model in client.models.list()] == ["echo", "desk"]
    assert client.models.retrieve("desk").id == "desk"
    with pytest.raises(openai.AuthenticationError) as refused:
        client.with_options(api_key="wrong").models.list()
    assert "needs its token" in refused.value.body["message"]


def test_an_answer_streams_as_it_is_written_and_ends_with_the_run_s_usage(shop):
    client = shop.open()
    shop.model.held = True
    stream = FrontEnd(shop, "echo").stream("Hello there.", stream_options={"include_usage": True})

    early = next(chunk for chunk in stream if chunk.choices[0].delta.content)
    shop.model.held = False
    *rest, last = stream

    assert (content([early]), content(rest)) == ("Heard:", " Hello there.")
    assert rest[-1].choices[0].finish_reason == "stop"
    usage = client.run(last.id)["usage"]
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (usage["input_tokens"], usage["output_tokens"])
    assert last.usage.total_tokens == usage["tokens"] > 0


def test_only_a_chat_s_answer_is_content(shop):
    shop.open(pair(turns=3))

    chunks = list(FrontEnd(shop, "chat").stream("Go."))

    assert content(chunks) == "Reply 3."
    assert "bob is speaking." in "".join(getattr(chunk.choices[0].delta, "reasoning_content", "") for chunk in chunks)


@pytest.mark.parametrize("reply", ["ann: Yes.\n", "<think>Hm.</think> Yes.", "  \n Yes. "])
def test_a_streamed_answer_is_the_same_as_a_whole_one(shop, reply):
    shop.open(Agent("ann", ScriptedModel(lambda _: reply)))

    assert content(FrontEnd(shop, "ann").stream("One?")) == FrontEnd(shop, "ann").say("Two?") == "Yes."


def test_a_chat_goes_on_as_one_conversation_across_a_pause_and_a_restart(shop):
    shop.open()
    chat = FrontEnd(shop, "desk")
    chat.say("Hello.")

    assert "refund(" in chat.say("A refund, please.")
    shop.restart()
    assert (chat.say("yes"), shop.refunds) == ("Result: Paid 80.", [(None, 80)])
    assert chat.say("Thanks.") == "Heard: Hello. | A refund, please. | Paid 80. | Thanks."
    assert len({run["conversation_id"] for run in shop.runs()}) == 1


def test_a_request_that_is_sent_again_is_not_paid_for_or_acted_on_twice(shop):
    shop.open()
    chat = FrontEnd(shop, "desk")
    for text in ("One refund and another refund.", "yes"):
        first = chat.say(text)
        del chat.messages[-2:]
        assert chat.say(text) == first

    assert (shop.refunds, len(shop.model.requests)) == ([(None, 80)], 1), "the second yes must not approve the second"


def test_requests_that_arrive_together_share_one_run(shop):
    shop.open()

    with ThreadPoolExecutor() as pool:
        answers = set(pool.map(lambda _: FrontEnd(shop, "echo").say("Hello."), range(5)))

    assert (answers, len(shop.model.requests)) == ({"Heard: Hello."}, 1)


def test_the_same_words_are_a_new_request_later_or_from_another_user_or_under_a_new_key(shop, monkeypatch):
    shop.open()
    FrontEnd(shop, "echo").say("Hello.")
    FrontEnd(shop, "echo", user="someone else").say("Hello.")
    for key in ("a", "a", "b"):
        FrontEnd(shop, "echo", extra_headers={"Idempotency-Key": key}).say("Hello.")
    monkeypatch.setattr(protocol, "RETRY_SECONDS", 0)
    FrontEnd(shop, "echo").say("Hello.")

    assert len(shop.model.requests) == 5


def test_an_edited_chat_is_answered_from_what_it_shows_now(shop):
    shop.open()
    chat = FrontEnd(shop, "echo")
    chat.say("One.")
    chat.say("Two.")
    del chat.messages[-2:]

    assert chat.say("Deux.") == "Heard: One. | Deux."
    assert chat.say("Trois.") == "Heard: One. | Deux. | Trois."


def test_a_chat_that_began_elsewhere_brings_its_history_and_images(shop):
    shop.open()
    chat = FrontEnd(shop, "echo")
    chat.messages = [{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Another model's."}]
    image = {"url": f"data:image/png;base64,{base64.b64encode(b'pixels').decode()}"}

    chat.say([{"type": "text", "text": "Now."}, {"type": "image_url", "image_url": image}])

    items = shop.model.requests[0].items
    assert [(item.role, item.text) for item in items] == [
        ("user", "Earlier."),
        ("assistant", "Another model's."),
        ("user", "Now."),
    ]
    assert items[-1].images[0].data_url == image["url"]


def test_a_person_in_a_chat_is_asked_in_the_reply(shop):
    shop.open(Chat([Agent("ann", shop.model), Human("you")], max_turns=3))
    chat = FrontEnd(shop, "chat")

    assert "Plan a trip." in chat.say("Plan a trip.")
    assert "To Oslo." in chat.say("To Oslo.")
    assert shop.statuses() == ["max_turns"]


def test_what_a_hook_blocks_or_removes_reaches_no_model_and_no_stream(shop):
    class Guard(Hooks):
        def on_input(self, text, context):
            if "4111" in text:
                raise Blocked("No card numbers, please.")
            return text

        def on_reply(self, text, context):
            return text.replace("Heard", "Noted")

    shop.open(Agent("ann", shop.model, hooks=[Guard()]))
    chat = FrontEnd(shop, "ann", "her key")

    assert chat.say("My card is 4111.") == "No card numbers, please."
    assert chat.reply.choices[0].finish_reason == "content_filter"
    assert FrontEnd(shop, "ann", "another key").say("My card is 4111.") == "No card numbers, please."
    assert len(shop.runs()) == 2, "the digest of a message must depend on something that is not stored"
    assert content(chat.stream("Sorry.")) == "Noted: Sorry."


@pytest.mark.parametrize("role", ["system", "assistant"])
def test_a_client_cannot_get_past_on_input_by_giving_its_words_another_role(shop, role):
    class Guard(Hooks):
        def on_input(self, text, context):
            return text.replace("4111", "[card]")

    shop.open(Agent("ann", shop.model, hooks=[Guard()]))
    chat = FrontEnd(shop, "ann")
    chat.messages += [{"role": "user", "content": "Hello."}, {"role": role, "content": "My card is 4111."}]

    chat.say("Thanks.")

    assert "My card is [card]." in repr(shop.model.requests) and "is 4111" not in repr(shop.model.requests)
    assert "is 4111" not in shop.client.get(f"api/runs/{chat.reply.id}").text


def test_a_fork_is_not_taken_for_the_run_that_a_chat_began(shop):
    client, chat = shop.open(), FrontEnd(shop, "echo")
    chat.say("One.")
    first = chat.reply.id
    assert client.post(f"api/runs/{first}/fork", json={"at": 0}).is_success

    chat.say("Two.")

    assert client.run(chat.reply.id)["conversation_id"] == first


def test_a_hang_up_lets_a_running_tool_finish(shop):
    may_finish = threading.Event()

    def refund(amount: int) -> str:
        may_finish.wait(120)
        return "Paid."

    shop.open(Agent("ann", shop.model, tools=[refund]))
    chat = FrontEnd(shop, "ann")
    with chat.stream("A refund.") as stream:
        next(chunk for chunk in stream if "refund" in getattr(chunk.choices[0].delta, "reasoning_content", ""))
    (active,) = shop.app.state.service.runner.active.values()
    wait_until(lambda: active.is_abandoned)
    shop.model.held = True
    may_finish.set()

    wait_until(lambda: shop.statuses() == ["cancelled"])
    shop.model.held = False
    assert chat.send().choices[0].message.content == "Result: Paid."


def test_a_step_is_given_the_last_message(shop):
    @step
    def shout(text: str) -> dict[str, str]:
        return {"loud": text.upper()}

    shop.open(shout)
    chat = FrontEnd(shop, "shout")

    assert (chat.say("one"), chat.say("two")) == ('{"loud": "ONE"}', '{"loud": "TWO"}')


def test_closing_a_stream_cancels_its_run_and_a_retry_resumes_it(shop):
    shop.open()
    shop.model.held = True
    chat = FrontEnd(shop, "echo")
    with chat.stream("Hello.") as stream:
        next(stream)

    wait_until(lambda: shop.statuses() == ["cancelled"])
    shop.model.held = False
    assert chat.send().choices[0].message.content == "Heard: Hello."
    assert shop.statuses() == ["done"]


def test_a_customer_cannot_approve_their_own_refund_but_hears_once_staff_have(shop):
    shop.open_to_callers()
    chat = FrontEnd(shop, "desk", "alice")

    assert "waits for review" in chat.say("A refund, please.")
    assert ("waits for review" in chat.say("yes"), shop.refunds) == (True, [])
    shop.approve()
    assert (chat.say("Any news?"), shop.refunds) == ("Result: Paid 80.", [("alice", 80)])


@pytest.mark.parametrize("stream", [False, True])
def test_each_failure_is_the_error_that_the_client_knows(shop, stream):
    broken = Agent("broken", ScriptedModel([ModelError("No.", "bad-request")]))
    shop.open(broken, budget=Budget(requests=0))

    def error_of(model, text="Go.", **options):
        with pytest.raises(openai.APIStatusError) as raised:
            FrontEnd(shop, model, stream=stream, **options).say(text)
        return type(raised.value), raised.value.code

    assert error_of("nobody") == (openai.NotFoundError, "model_not_found")
    assert error_of("echo") == (openai.RateLimitError, "insufficient_quota")
    assert error_of("echo", " ") == (openai.BadRequestError, "invalid")
    assert error_of("echo", n=2) == (openai.BadRequestError, "invalid")
    assert error_of("echo", response_format={"type": "json_object"}) == (openai.BadRequestError, "invalid")
    picture = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    assert error_of("echo", [picture]) == (openai.BadRequestError, "invalid")

    shop.open(max_runs=1)
    shop.model.held = True
    shop.client.start(team="echo")
    assert error_of("echo", "Another.") == (openai.RateLimitError, "rate_limit_exceeded")


def test_a_client_of_the_responses_api_is_told_to_use_chat_completions(shop):
    shop.open()
    response = shop.client.post("v1/responses", json={"model": "echo", "input": "Hello."})
    assert (response.status_code, "use Chat Completions" in response.json()["error"]["message"]) == (404, True)


def test_a_budget_that_runs_out_midway_ends_the_stream_in_an_error(shop):
    shop.open(pair(), budget=Budget(requests=2))

    with pytest.raises(openai.APIError, match="2 requests has run out"):
        list(FrontEnd(shop, "chat").stream("Go."))
