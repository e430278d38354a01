"""A graph's state comes back from the journal as it went in, and costs no more than it must to hand out."""

import operator
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, SecretStr

from folkmoot import END, ConfigError, Graph, RunFailed


@dataclass
class Entry:
    text: str


@dataclass
class Quote(Entry):
    source: str


class Note(BaseModel):
    text: str


class SignedNote(Note):
    author: str


def holding(hint, value):
    state = make_dataclass("State", [("held", hint | None, None)])
    return Graph(state, {"a": lambda state: {"held": value}}, {"a": END})


@pytest.mark.parametrize(
    ("hint", "value", "change"),
    [
        (Entry, Quote("Hi.", "Ann"), "Quote would become the type Entry"),
        (list[Entry], [Entry("Hi."), Quote("Hi.", "Ann")], "Quote would become the type Entry"),
        (dict[str, Note], {"a": SignedNote(text="Hi.", author="Ann")}, "SignedNote would become the type Note"),
        (dict[str, Any], {"a": Entry("Hi.")}, "Entry would become the type dict"),
        (dict, {1: "one"}, "int would become the type str"),
        (SecretStr, SecretStr("hunter2"), "SecretStr would become another"),
    ],
)
def test_a_value_that_would_come_back_changed_is_refused(hint, value, change):
    with pytest.raises(RunFailed, match=f'The node "a" sets "held" .* {change}'):
        holding(hint, value).run_sync({})
    with pytest.raises(ConfigError, match=change):
        holding(hint, None).run_sync({"held": value})


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Entry | Quote, Quote("Hi.", "Ann")),
        (dict[int, tuple[Note, bytes]], {1: (Note(text="Hi."), b"\xff")}),
        (set[datetime], {datetime(2030, 1, 1, tzinfo=UTC)}),
        (list, [1, "a", {"b": None}]),
    ],
)
def test_any_other_comes_back_equal(hint, value):
    assert holding(hint, value).run_sync({}).output.held == value


COPIED = []


@dataclass
class Counted:
    number: int

    def __deepcopy__(self, memo):
        COPIED.append(self.number)
        return Counted(self.number)


@dataclass
class Pile:
    items: Annotated[list[Counted], operator.add] = field(default_factory=list)


def piling(size, meddle=lambda state: None):
    async def add(state):
        meddle(state)
        return {"items": [Counted(len(state.items))]}

    async def is_full(state):
        return len(state.items) == size

    return Graph(Pile, {"add": add}, {"add": {END: is_full, "add": True}})


def test_each_gathered_item_is_copied_once():
    COPIED.clear()

    result = piling(60).run_sync({})

    assert [item.number for item in result.output.items] == COPIED == list(range(60))


@pytest.mark.parametrize(("index", "blamed"), [(-1, 'The node "add"'), (0, "A node or a condition")])
def test_a_change_within_a_gathered_item_is_refused_and_never_kept(index, blamed):
    def meddle(state):
        if len(state.items) == 40:
            state.items[index].number = -1

    with pytest.raises(RunFailed, match=f"{blamed} changed .* in place") as failure:
        piling(50, meddle).run_sync({})

    assert min(item.number for item in failure.value.result.output.items) == 0
