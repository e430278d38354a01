"""The bodies of requests and responses. A request with a field that we don't know is refused, not trimmed."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from folkmoot.budget import Budget
from folkmoot.documents import Document
from folkmoot.messages import Image, Message
from folkmoot.result import Agreement, Approve, Question, Stop
from folkmoot.server.bodies import document_from_base64, image_from_base64
from folkmoot.usage import Usage

Count = Annotated[int, Field(ge=0, lt=2**53)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
NewId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,199}$", description="Random if left out.")]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Limits(_Request):
    """Each is at most the server's own."""

    usd: Amount | None = None
    tokens: Count | None = None
    requests: Count | None = None
    tool_calls: Count | None = None
    seconds: Amount | None = None

    def as_budget(self) -> Budget:
        return Budget(**self.model_dump())


class Picture(_Request):
    media_type: str = Field(max_length=100)
    base64: str

    def as_image(self) -> Image:
        return image_from_base64(self.base64, self.media_type)


class Pdf(_Request):
    name: str = Field("document.pdf", max_length=200)
    base64: str

    def as_document(self) -> Document:
        return document_from_base64(self.base64, self.name)


class Start(_Request):
    team: str | None = Field(None, description="May be left out if the server has only one.")
    task: str | None = Field(None, description="The team file's, if left out.")
    images: list[Picture] = Field([], max_length=100)
    documents: list[Pdf] = Field([], max_length=20)
    run_id: NewId | None = None
    conversation_id: str | None = Field(
        None, max_length=200, description="Makes the task that conversation's next message."
    )
    labels: dict[str, str] = Field({}, max_length=40)
    budget: Limits = Limits()


class Resume(_Request):
    budget: Limits = Limits()


class Edit(_Request):
    """Approves a tool call, with these of its arguments changed."""

    approve: dict[str, Any]


class Answer(Resume):
    answers: dict[str, str | bool | Edit] = Field(min_length=1, max_length=1000, description="By each question's id.")

    def as_answers(self) -> dict[str, str | bool | Approve]:
        return {
            question_id: Approve(**answer.approve) if isinstance(answer, Edit) else answer
            for question_id, answer in self.answers.items()
        }


class Fork(_Request):
    at: Count = Field(description="The last turn to keep. 0 keeps only the task.")
    run_id: NewId | None = None


class TeamInfo(BaseModel):
    name: str
    description: str
    task: str | None
    budget: dict[str, float] = Field(description="The most that a run of it may have.")


class RunSummary(BaseModel):
    id: str
    name: str
    task: str = Field(description="Its first 200 characters.")
    status: str = Field(description="A stop reason, or running, crashed, or ready for a fork that has not been run.")
    created: float
    updated: float
    requests: int
    tokens: int
    usd: float | None
    labels: dict[str, str]
    conversation_id: str | None
    caller: str | None = Field(description="The id of its owner, on a server that has callers.")


class RunPage(BaseModel):
    runs: list[RunSummary]
    next: int | str | None = Field(description="What to pass as `before` for the next page, if there is one.")


class RunDetail(RunSummary):
    run_id: str
    output: Any
    messages: list[Message]
    stop: Stop | None
    usage: Usage
    pending: list[Question]
    agreement: Agreement | None


class Conversation(BaseModel):
    id: str
    messages: list[Message]
    runs: list[RunSummary] = Field(description="The latest 50, newest first. The first may be waiting for an answer.")


class SpendGroup(BaseModel):
    by: dict[str, str | None] = Field(description="The group's value for each name in `by`.")
    usage: Usage


class Spend(BaseModel):
    groups: list[SpendGroup]


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok", "unavailable"]
