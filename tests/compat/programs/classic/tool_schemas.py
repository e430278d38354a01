"""Schemas made from signatures, stacked decorators, and changing what is registered."""

from typing import Annotated, Literal

from cast import bot, parrot, proxy
from probe import attempt, note

one, two, user = bot("one", "Hi."), bot("two", "Hi."), proxy()


@user.register_for_execution()
@two.register_for_llm()
@one.register_for_llm(name="convert", description="Convert money.")
def exchange(amount: float, to: Literal["USD", "EUR"] = "EUR", tags: list[str] | None = None) -> str:
    return f"{amount} {to}"


def old(text: Annotated[str, "Some text"]) -> dict:
    return {"text": text, "letter": "é"}


def untyped(value):
    return value


note("inherited", [two.llm_config["tools"], list(user.function_map)])
one.register_for_llm(description="Old style.", api_style="function")(old)
note("old style", one.llm_config["functions"])
user.register_for_execution()(old)
note("a result as JSON", user.function_map["old"](text="x"))
one.update_function_signature("old", is_remove=True)
one.update_tool_signature("convert", is_remove=True)
user.register_function({"convert": None})
note("removed", ["functions" in one.llm_config, "tools" in one.llm_config, list(user.function_map)])
attempt("no description", lambda: one.register_for_llm()(lambda: 1))
attempt("no annotation", lambda: one.register_for_llm(description="x")(untyped))
attempt("no model", lambda: parrot("p").register_for_llm(description="x")(old))
attempt("a bad style", lambda: one.register_for_llm(description="x", api_style="magic")(old))
attempt("a bad name", lambda: user.register_function({"no spaces": old}))
attempt("nothing to remove", lambda: one.update_tool_signature("convert", is_remove=True))
attempt("a signature with no model", lambda: user.update_function_signature({"name": "f"}, is_remove=False))
