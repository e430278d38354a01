"""What the model says to the pages that need more than "Reply 1.", and what must be true afterwards."""

import csv
import json

import folkmoot
from tests.support.server import Call


def instructions(body):
    return body["messages"][0]["content"]


def last(body):
    return body["messages"][-1]


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


class DocumentsToCsv:
    def reply(self, body):
        if "march.pdf" in json.dumps(body):
            return json.dumps({"supplier": "Mugs & Co", "issued": "2026-03-05", "total": 9.5})
        return json.dumps({"supplier": "Kettles Ltd", "issued": "2026-04-02", "total": 80})

    def check(self, folder, server):
        assert [row["supplier"] for row in rows(folder / "answers.csv")] == ["Mugs & Co", "Kettles Ltd"]
        assert len(server.requests) == 4


class ResearchTeam:
    def reply(self, body):
        if "Split the question" in instructions(body):
            (field,) = body["response_format"]["json_schema"]["schema"]["properties"]
            return json.dumps({field: ["loses", "costs"]})
        if "Answer from the sources" in instructions(body):
            heard = last(body)["content"]
            return heard if last(body)["role"] == "tool" else Call("search", {"word": heard})
        return "ACCEPTED" if "Check the report" in instructions(body) else "Yes, it should."

    def check(self, folder, server):
        result = folkmoot.load("hall", store=folder / ".folkmoot/runs.db")
        assert (result.output, result.usage.requests) == ("Yes, it should.", 7)
        assert all(fact in last(server.requests[-2])["content"] for fact in ("survey.txt", "18 kW", "21,000"))
        assert "Yes, it should." in (folder / "hall.html").read_text("utf-8")


class CustomerLimits:
    def reply(self, body):
        return "How can I help?"

    def check(self, folder, server):
        assert {row["customer"] for row in rows(folder / "bill.csv")} == {"7", "8"}
        assert len(server.requests) == 3


class FastApi:
    def reply(self, body):
        is_second = "A17" in last(body)["content"]
        return "Thank you. A new kettle is on its way." if is_second else "What is your order number?"

    def check(self, folder, server):
        assert [message["role"] for message in server.requests[1]["messages"][1:]] == ["user", "assistant", "user"]


class DeployAChange:
    def reply(self, body):
        if last(body)["role"] == "tool":
            return "I am sorry about your kettle. You will get $80 back."
        return Call("refund", {"order": "A17", "amount": 80})

    def check(self, folder, server):
        asked = [(body["model"], "apologise" in instructions(body)) for body in server.requests]
        assert asked == [("gpt-6-luna", False), ("gpt-6.2-sol", True)]


class FromAutogen:
    def reply(self, body):
        return "APPROVED" if "List flaws" in instructions(body) else "Risen before you."

    def check(self, folder, server):
        assert ["List flaws" in instructions(body) for body in server.requests] == [False, True] * 2


class NeedsNoKey:
    reply = None

    def check(self, folder, server):
        assert not server.requests


SCRIPTS = {
    "docs/tutorial.md": NeedsNoKey(),
    "docs/recipes/customer-limits.md": CustomerLimits(),
    "docs/recipes/deploy-a-change.md": DeployAChange(),
    "docs/recipes/documents-to-csv.md": DocumentsToCsv(),
    "docs/recipes/fastapi.md": FastApi(),
    "docs/recipes/from-autogen.md": FromAutogen(),
    "docs/recipes/research-team.md": ResearchTeam(),
    "docs/recipes/testing.md": NeedsNoKey(),
}
