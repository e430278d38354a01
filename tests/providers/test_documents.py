"""PDFs in tasks and in tools' results."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from pydantic import TypeAdapter

import folkmoot
from folkmoot import Agent, Budget, BudgetExceeded, Chat, ConfigError, Document, InputNeeded, Message, events, tool
from folkmoot.documents import MAX_DOCUMENT_BYTES, MAX_PAGES
from folkmoot.testing import ScriptedModel, call
from tests.providers.strict import chat, gemini, messages, ollama, responses
from tests.providers.strict.server import Says
from tests.support.pdfs import pdf

LEASE, BILL = Document.from_bytes(pdf(3), "lease"), Document.from_bytes(pdf(2), "bill.pdf")


def fetch() -> list:
    return ["The latest bill.", BILL]


def test_a_file_gives_its_name_and_pages(tmp_path):
    (tmp_path / "Счёт.PDF").write_bytes(pdf(2))

    document = Document.from_file(tmp_path / "Счёт.PDF")

    assert (document.name, document.pages, LEASE.name) == ("Счёт.PDF", 2, "lease.pdf")


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (bytes, "not a PDF"),
        (lambda: b"PK\x03\x04 a Word file", "not a PDF"),
        (lambda: pdf()[:200], "damaged"),
        (lambda: pdf(password="secret"), "encrypted"),
        (lambda: pdf(password=""), "encrypted"),
        (lambda: pdf(0), "0 pages"),
        (lambda: pdf(MAX_PAGES + 1), "1,001 pages"),
        (lambda: pdf() + bytes(MAX_DOCUMENT_BYTES), "over 20 MB"),
    ],
)
def test_a_pdf_that_no_model_could_read_is_refused_by_name(tmp_path, make, complaint):
    (tmp_path / "lease.pdf").write_bytes(make())

    with pytest.raises(ConfigError, match=f'"lease.pdf".*{complaint}'):
        Document.from_file(tmp_path / "lease.pdf")


def test_any_damage_gives_a_document_or_a_refusal():
    rng, refused = random.Random(2), 0
    for _ in range(150):
        data = bytearray(pdf(2))
        start = rng.randrange(len(data))
        data[start : start + rng.randrange(60)] = rng.randbytes(rng.randrange(20))
        try:
            assert Document.from_bytes(bytes(data)).pages in (1, 2)
        except ConfigError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("kind", [chat.Chat, chat.OpenRouter, responses.Responses, messages.Messages, gemini.Gemini])
async def test_a_pdf_in_a_task_and_in_a_result_reaches_each_provider_in_its_own_form(start, kind):
    server = start(kind, [Says("", [("fetch", {})]), "They agree."])

    result = await Agent("a", server.model(), tools=[fetch]).run(["Compare them.", LEASE])

    assert [seen.documents for seen in server.seen] == [[LEASE.base64], [LEASE.base64, BILL.base64]]
    assert (server.seen[1].results, result.messages[0].documents) == (["The latest bill."], (LEASE,))


@pytest.mark.parametrize("kind", [ollama.Ollama, chat.Compatible, chat.DeepSeek])
async def test_a_member_that_cannot_read_a_pdf_is_refused_before_anyone_is_paid(start, kind):
    first, second = ScriptedModel(["Read."]), start(kind)

    with pytest.raises(ConfigError, match='"b" was given a PDF'):
        await Chat([Agent("a", first), Agent("b", second.model())]).run([LEASE])

    assert (first.requests, second.hits) == ([], 0)


async def test_a_pdf_from_a_tool_is_not_sent_to_a_model_that_cannot_read_it(start):
    server = start(chat.Compatible, [Says("", [("fetch", {})])])

    with pytest.raises(ConfigError, match="lacks the documents capability"):
        await Agent("a", server.model(), tools=[fetch]).run("Go.")

    assert server.hits == 1


async def test_the_budget_reserves_for_each_page():
    model = ScriptedModel(["Read."])
    pages = LEASE.pages * model.adapter.page_tokens

    with pytest.raises(BudgetExceeded):
        await Agent("a", model).run([LEASE], budget=Budget(tokens=pages))
    heard = [event async for event in Agent("a", model).stream([LEASE], budget=Budget(tokens=pages + 500))]

    assert pages < next(event.input for event in heard if isinstance(event, events.CallStarted)) < pages + 500


async def test_a_pdf_is_stored_once_and_comes_back_on_resume_and_in_the_next_message(tmp_path):
    large, path = Document.from_bytes(pdf(title="x" * 100_000)), tmp_path / "runs.db"
    model = ScriptedModel([call("fetch"), call("sign"), "Signed.", "Two pages."])
    agent = Agent("a", model, tools=[fetch, tool(lambda: "ok", name="sign", needs_approval=True)])
    with pytest.raises(InputNeeded) as paused:
        await agent.run(["Sign it.", large], store=str(path), conversation_id="c")
    waiting = paused.value.result

    await agent.resume(waiting.run_id, store=str(path), answers={waiting.pending[0].id: "yes"})
    await agent.run("How long was the bill?", store=str(path), conversation_id="c")

    for request in model.requests[-2:]:
        assert [document for item in request.items for document in item.documents] == [large, BILL]
    assert folkmoot.conversation("c", store=str(path))[0].documents == (large,)
    with closing(sqlite3.connect(path)) as connection:
        # Once for its run, however often that is resumed, and once for the conversation, however long that grows.
        assert "\n".join(connection.iterdump()).count(large.base64[:5000]) == 2


async def test_a_message_without_a_document_looks_as_it_always_did():
    result = await Agent("a", ScriptedModel(["Hi."])).run(["Go.", LEASE])
    with_one, without = result.to_dict()["messages"]

    assert (list(without), with_one["documents"][0]["pages"]) == (["speaker", "text", "data", "images"], 3)
    assert json.loads(TypeAdapter(Message).dump_json(result.messages[1])) == without
    assert repr(result.messages[1]) == "Message(speaker='a', text='Hi.', data=None, images=())"
