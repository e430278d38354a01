"""Tools as people write them: all that describes one reaches the model, and so does all that it returns."""

import json
import sqlite3
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field

from folkmoot import Agent, ConfigError, Context, ModelError, step, tool
from folkmoot.testing import ScriptedModel, call

if TYPE_CHECKING:
    import asyncpg


async def result_of(function, arguments=None, **options):
    """What the model reads after it has called `function`."""
    model = ScriptedModel([call(getattr(function, "name", None) or function.__name__, **arguments or {}), "Done."])
    await Agent("a", model, tools=[function]).run("Go.", **options)
    return model.requests[-1].items[-1]


async def returned(value):
    def fetch():
        return value

    return await result_of(fetch)


async def test_a_data_frame_reaches_the_model_whole_and_with_its_labels():
    import pandas as pd

    notes = [f"{'long ' * 40}{number}" for number in range(80)]
    frame = pd.DataFrame({"note": notes, "at": pd.to_datetime(["2026-01-02", None] * 40), "share": [1e-20, None] * 40})
    series = pd.Series({"Oslo": 4, "Lima": 21}, name="celsius").rename_axis("town")

    table, totals = json.loads((await returned({"table": frame, "totals": series})).text).values()

    assert (table["columns"], table["index"]) == (["note", "at", "share"], list(range(80)))
    assert table["data"][-2:] == [[notes[78], "2026-01-02T00:00:00", 1e-20], [notes[79], None, None]]
    assert totals == {"columns": ["celsius"], "index": ["Oslo", "Lima"], "data": [[4], [21]], "index_names": ["town"]}


async def test_a_collection_that_prints_only_part_of_itself_is_an_error():
    class Grid:
        shape = (900,)

        def __str__(self):
            return "1 2 ... 900"

    result = await returned(Grid())

    assert result.is_error and "prints only part of itself" in result.text


GOOGLE = """Book a room.

Args:
    nights (int): At most
        fourteen.

Never book twice.

Returns:
    The booking's code.
"""
NUMPY = """Book a room.

Never book twice.

Parameters
----------
nights : int
    At most
    fourteen.

Returns
-------
The booking's code.
"""
SPHINX = """Book a room.

Never book twice.

:param nights: At most
    fourteen.
:type nights: int
:returns: The booking's code.
"""


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX], ids=["Google", "NumPy", "Sphinx"])
def test_all_that_describes_a_tool_reaches_the_model_once(docstring):
    def book(
        nights: Annotated[int, "Nights to stay"],
        bed: Annotated[str, Field(description="Its size"), "In English"] = "",
        floor: Annotated[int, "From 0"] | None = None,
    ): ...

    book.__doc__ = docstring
    spec = tool(book).spec

    described = {name: one["description"].split() for name, one in spec.parameters["properties"].items()}
    assert {name: " ".join(words) for name, words in described.items()} == {
        "nights": "Nights to stay At most fourteen.",
        "bed": "Its size In English",
        "floor": "From 0",
    }
    assert all(sentence in spec.description for sentence in ("Book a room.", "Never book twice.", "booking's code."))
    assert "fourteen" not in spec.description and "nights" not in spec.description


async def test_an_async_generator_gives_all_that_it_yields():
    async def count(to: int, /):
        for number in range(to):
            yield number

    assert (await result_of(count, {"to": 3})).text == "[0, 1, 2]"


async def test_a_context_may_hold_a_type_that_is_imported_only_for_type_checkers():
    def quoted(town: "str", context: "Context[asyncpg.Connection]") -> "asyncpg.Record":
        return f"{town} {context.deps}"

    def inner(town: str, context: Context["asyncpg.Connection"]):
        return f"{town} {context.deps}"

    def unknown(row: "asyncpg.Record"): ...

    for function in (quoted, inner):
        assert (await result_of(function, {"town": "Oslo"}, deps="db")).text == "Oslo db"
    with pytest.raises(ConfigError, match="'asyncpg' is not defined"):
        tool(unknown)


class Town(BaseModel):
    name: str
    ports: list[int] = []


@dataclass
class Trip:
    to: Town


async def test_json_in_a_string_is_decoded_only_where_the_string_does_not_fit():
    def plan(town: Town | None, stops: list[Town], note: str, either: str | Town):
        return [town, stops, note, either]

    oslo = json.dumps({"name": "Oslo", "ports": "[1]"})
    result = await result_of(plan, {"town": oslo, "stops": json.dumps([oslo]), "note": oslo, "either": oslo})

    assert json.loads(result.text) == [{"name": "Oslo", "ports": [1]}, [{"name": "Oslo", "ports": [1]}], oslo, oslo]
    assert (await Agent("a", ScriptedModel([{"to": oslo}]), output=Trip).run("Go.")).output.to.ports == [1]


async def test_a_blank_reply_after_a_tool_gets_another_try(monkeypatch):
    monkeypatch.setattr("folkmoot.gates.model.FIRST_BACKOFF_SECONDS", 0.001)
    calls = []

    def pay():
        calls.append("paid")

    assert (await Agent("a", ScriptedModel([call("pay"), "", "Paid."]), tools=[pay]).run("Go.")).output == "Paid."
    assert calls == ["paid"]
    with pytest.raises(ModelError, match="empty"):
        await Agent("a", ScriptedModel([call("pay"), "", "", ""]), tools=[pay]).run("Go.")


ORDER = {
    "type": "object",
    "properties": {"item-id": {"type": "integer"}, "to": {"type": "object", "required": ["town"]}},
    "required": ["item-id"],
}


def order(key, context: Context, **arguments):
    return [key, context.deps, arguments]


@pytest.mark.parametrize(
    ("arguments", "read"),
    [
        ({"item-id": 7}, '["k", "db", {"item-id": 7}]'),
        ({"item-id": 7, "to": '{"town": "Oslo"}'}, '{"item-id": 7, "to": {"town": "Oslo"}}'),
        ({"item-id": "seven"}, "'seven' is not of type 'integer'"),
        ({"item-id": 7, "key": "mine"}, "unexpected keyword argument 'key'"),
        ({"item-id": 7, "context": {}}, "unexpected keyword argument 'context'"),
    ],
)
async def test_a_tool_can_be_described_by_a_schema(arguments, read):
    built = tool(partial(order, key="k"), schema=ORDER, description="Order an item.")

    assert read in (await result_of(built, arguments, deps="db")).text
    assert (built.spec.parameters, built.spec.description) == (ORDER, "Order an item.")


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ({"type": "objet"}, "no JSON Schema"),
        ("{}", "no JSON Schema"),
        ({"type": "array"}, "must be an object's"),
        ({"properties": {"town": {}, "days": {}}}, "unexpected keyword argument 'days'"),
        ({"properties": {}}, "missing a required argument: 'town'"),
    ],
)
def test_a_schema_that_is_broken_or_does_not_fit_its_function_is_refused(schema, complaint):
    def forecast(town): ...

    with pytest.raises(ConfigError, match=complaint):
        tool(forecast, schema=schema)


@pytest.mark.parametrize("hold", [lambda key: {"headers": [{"auth": key}]}, lambda key: {key: 1}, str.encode])
async def test_a_key_in_a_caught_error_is_never_stored(tmp_path, hold):
    import base64

    key, path = "sk-7fq2a91x0b3m", tmp_path / "runs.db"

    @step
    async def failing():
        await Agent("a", ScriptedModel(["Hi."], api_key=key)).run("Go.")
        raise ValueError(hold(key))

    @step
    async def outer():
        try:
            await failing()
        except ValueError:
            return "caught"

    await outer.run(store=str(path), run_id="r")

    connection = sqlite3.connect(path)
    stored = "\n".join(connection.iterdump())
    connection.close()
    assert "[key]" in stored and key not in stored and base64.b64encode(key.encode()).decode() not in stored
