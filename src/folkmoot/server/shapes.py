"""The bodies of requests and responses. A request with a field that we don't know is refused, not trimmed."""

from __future__ import annotations

from base64 import b64decode
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from folkmoot.budget import Budget
from folkmoot.errors import ConfigError
from folkmoot.messages import Image, Message
from folkmoot.result import Agreement, Question, Stop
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
        try:
            data = b64decode(self.base64, validate=True)
        except ValueError:
            raise ConfigError("An image is not valid base64. Send its bytes alone, with no data: prefix.") from None
        return Image.from_bytes(data, self.media_type)


class Start(_Request):
    team: str | None = Field(None, description="May be left out if the server has only one.")
    task: str | None = Field(None, description="The team file's, if left out.")
    images: list[Picture] = Field([], max_length=100)
    run_id: NewId | None = None
    budget: Limits = Limits()


class Resume(_Request):
    budget: Limits = Limits()


class Answer(Resume):
    answers: dict[str, str | bool] = Field(min_length=1, max_length=1000, description="By the id of each question.")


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


class RunPage(BaseModel):
    runs: list[RunSummary]
    next: int | None = Field(description="What to pass as `before` for the next page, if there is one.")


class RunDetail(RunSummary):
    run_id: str
    output: Any
    messages: list[Message]
    stop: Stop | None
    usage: Usage
    pending: list[Question]
    agreement: Agreement | None


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok", "unavailable"]
