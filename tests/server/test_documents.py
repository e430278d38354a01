"""PDFs come in by each protocol that has a form for them."""

from base64 import b64encode

import openai
import pytest
from a2a import types
from a2a.utils import errors
from ag_ui import core as ui

from folkmoot import Agent
from folkmoot.testing import ScriptedModel
from tests.server import test_a2a as a2a
from tests.server.test_ag_ui import Thread
from tests.server.test_openai import FrontEnd
from tests.support.pdfs import pdf


@pytest.fixture
def model(shop):
    def list_documents(request):
        return ", ".join(f"{one.name} of {one.pages}" for item in request.items for one in item.documents)

    model = ScriptedModel(list_documents, capabilities={"documents": True})
    shop.open(Agent("reader", model), Agent("plain", ScriptedModel([], capabilities={"documents": False})))
    return model


def data_url(data):
    return f"data:application/pdf;base64,{b64encode(data).decode()}"


def file(data, name="lease.pdf"):
    return {"type": "file", "file": {"filename": name, "file_data": data_url(data)}}


def test_a_chat_front_end_sends_pdfs_in_its_history_and_its_messages(shop, model):
    chat = FrontEnd(shop, "reader")
    chat.messages += [{"role": "user", "content": [file(pdf(2))]}, {"role": "assistant", "content": "Noted."}]

    assert chat.say([{"type": "text", "text": "And this."}, file(pdf(3), "map")]) == "lease.pdf of 2, map.pdf of 3"
    assert chat.say("Again.") == "lease.pdf of 2, map.pdf of 3"


def test_the_same_words_about_another_pdf_are_no_retry(shop, model):
    answers = [FrontEnd(shop, "reader").say([file(pdf(pages))]) for pages in (1, 2, 2)]

    assert answers == ["lease.pdf of 1", "lease.pdf of 2", "lease.pdf of 2"]
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("team", "part", "cause"),
    [
        ("reader", file(b"Not one."), '"lease.pdf": it is not a PDF'),
        ("reader", file(pdf(password="secret")), "encrypted"),
        ("reader", {"type": "file", "file": {"file_id": "file-1"}}, "doesn't fetch files"),
        ("reader", {"type": "file", "file": {"file_data": "data:text/csv;base64,YQ=="}}, '"text/csv"'),
        ("plain", file(pdf()), "was given a PDF"),
    ],
    ids=["no PDF", "encrypted", "an id", "another type", "a model that reads none"],
)
def test_a_file_that_cannot_be_read_is_refused_unpaid(shop, model, team, part, cause):
    with pytest.raises(openai.BadRequestError) as refused:
        FrontEnd(shop, team).say([part])

    assert cause in refused.value.body["message"]
    assert not model.requests


def test_an_ag_ui_thread_sends_a_pdf_as_data_or_as_a_data_url(shop, model):
    thread = Thread(shop, "reader")
    sources = [
        ui.DataSource(value=b64encode(pdf(2)).decode(), mime_type="application/pdf"),
        ui.UrlSource(value=data_url(pdf(3))),
    ]
    for number, source in enumerate(sources):
        thread.messages.append(ui.UserMessage(id=str(number), content=[ui.DocumentPart(source=source)]))

    assert thread.run().result == "document.pdf of 2, document.pdf of 3"


async def test_an_a2a_client_sends_a_pdf_as_bytes(shop, model):
    task = await a2a.send(shop, "reader", types.Part(raw=pdf(2), media_type="application/pdf", filename="lease.pdf"))

    assert a2a.answer_of(task) == "lease.pdf of 2"
    with pytest.raises(errors.InvalidParamsError, match="not a PDF"):
        await a2a.send(shop, "reader", types.Part(raw=b"Not one.", media_type="application/pdf"))
