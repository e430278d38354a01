"""The page of errors explains every notice."""

import ast

from tests.manual.pages import ROOT

_PLACE_OF_THE_CODE = {"notice": 0, "_notice": 0, "Notice": 1}


def codes_in(path):
    for call in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(call, ast.Call) and len(call.args) >= 2:
            place = _PLACE_OF_THE_CODE.get(getattr(call.func, "attr", getattr(call.func, "id", None)))
            if place is not None and isinstance(call.args[place], ast.Constant):
                yield call.args[place].value


def test_every_notice_s_code_is_in_the_table():
    codes = {code for path in (ROOT / "src").rglob("*.py") for code in codes_in(path)}
    table = (ROOT / "docs/errors.md").read_text("utf-8").partition("## Notices")[2]

    assert {"hook", "joined", "left-out"} <= codes
    assert {code for code in codes if f"`{code}`" not in table} == set()
