import re

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, ConfigError, DeepAgent, InputNeeded, tool
from folkmoot.testing import ScriptedModel, call


def results_of(folder, *calls, **settings):
    """What the agent is told by each call, made one after another."""
    model = ScriptedModel([*calls, "Done."])
    DeepAgent("lead", model, folder=folder, **settings).run_sync("Go.")
    return [item for item in model.requests[-1].items if item.role == "tool"]


def test_files_are_written_edited_searched_listed_and_read(tmp_path):
    (tmp_path / "windows.txt").write_bytes(b"one\r\ntwo\r\n")
    (tmp_path / "image.png").write_bytes(b"\xff pump")
    *_, found, listed, read = results_of(
        tmp_path,
        call("write_file", path="notes/a.md", text="Title\nHeat PUMPS work.\nEnd"),
        [call("edit_file", path="notes/a.md", old=old, new=new) for old, new in [("work", "hum"), ("End", "Fin")]],
        call("edit_file", path="windows.txt", old="one\ntwo", new="1\n2"),
        call("search_files", text="pump"),
        call("list_files"),
        call("read_file", path="notes/a.md", offset=6),
    )
    assert found.text == "notes/a.md, offset 6: Heat PUMPS hum."
    assert listed.text == "image.png\nwindows.txt\nnotes/a.md"
    assert read.text == "Heat PUMPS hum.\nFin"
    assert (tmp_path / "windows.txt").read_bytes() == b"1\r\n2\r\n"


def test_an_edit_that_fits_no_place_or_several_changes_nothing(tmp_path):
    (tmp_path / "a").write_text("x x")
    results = results_of(tmp_path, *(call("edit_file", path="a", old=old, new="z") for old in "xy"))
    assert [re.search(r"there (\d) times", result.text)[1] for result in results] == ["2", "0"]
    assert (tmp_path / "a").read_text() == "x x"


@pytest.mark.parametrize("path", ["../secret.txt", "link/secret.txt"])
def test_no_file_tool_leaves_the_folder_and_the_run_goes_on(tmp_path, path):
    (tmp_path / "secret.txt").write_text("hunter2")
    (tmp_path / "work").mkdir()
    (tmp_path / "work/link").symlink_to(tmp_path)
    *refused, searched = results_of(
        tmp_path / "work",
        call("read_file", path=path),
        call("write_file", path=path, text="x"),
        call("edit_file", path=path, old="2", new="3"),
        call("list_files", folder=path),
        call("search_files", text="hunter", folder=path),
        call("search_files", text="hunter"),
    )
    assert [result.is_error and "outside the work folder" in result.text for result in refused] == [True] * 5
    assert searched.text == "No file has that text."
    assert (tmp_path / "secret.txt").read_text() == "hunter2"


def test_a_large_result_moves_to_a_file_that_can_be_read_page_by_page(tmp_path):
    def fetch(size: int) -> str:
        return "".join(f"{number:04}审" for number in range(size // 5))

    small, large = results_of(tmp_path, call("fetch", size=300), call("fetch", size=700), tools=[fetch], page_size=300)
    path = re.search(r"results/\S+\.txt", large.text)[0]
    pages = results_of(tmp_path, *(call("read_file", path=path, offset=at) for at in (0, 300, 600)), page_size=300)

    assert small.text == fetch(300) and len(large.text) < 200
    assert pages[0].text.endswith("[400 more characters. Read on with offset=300.]")
    assert "".join(page.text.partition("\n")[0] for page in pages) == fetch(700)


def test_a_tool_keeps_its_need_for_approval(tmp_path):
    @tool(needs_approval=True)
    def send() -> str:
        pytest.fail("It ran without approval.")

    with pytest.raises(InputNeeded):
        results_of(tmp_path, call("send"), tools=[send])


def test_a_sub_agent_shares_the_files_but_starts_afresh_each_time(tmp_path):
    model = ScriptedModel([call("write_file", path="a.md", text="Found."), "See a.md.", "Nothing more."])
    reader = Agent("reader", model)
    calls = call("reader", task="First."), call("reader", task="Second."), call("read_file", path="a.md")

    results = results_of(tmp_path, *calls, subagents=[reader])

    assert [result.text for result in results] == ["See a.md.", "Nothing more.", "Found."]
    assert [item.text for item in model.requests[2].items] == ["Second."]
    assert reader.tools == ()


def test_the_default_helper_has_the_tools_but_no_plan_and_no_helper(tmp_path):
    def fetch() -> str:
        return ""

    model = ScriptedModel([call("helper", task="Look."), "Seen.", "Done."])
    DeepAgent("lead", model, folder=tmp_path, tools=[fetch]).run_sync("Go.")
    lead, helper = ({spec.name for spec in request.tools} for request in model.requests[:2])
    assert lead - helper == {"write_plan", "helper"} and {"fetch", "read_file"} < helper


def test_it_resumes_with_its_plan_and_files(tmp_path):
    plan = [{"task": "Take\nnotes", "status": "done"}, {"task": "Report"}]
    stored = {"store": tmp_path / "runs.db", "run_id": "run"}
    first = ScriptedModel([call("write_plan", todos=plan), call("write_file", path="a", text="Notes.")])
    with pytest.raises(BudgetExceeded):
        DeepAgent("lead", first, folder=tmp_path / "work").run_sync("Go.", budget=Budget(requests=2), **stored)

    second = ScriptedModel([[call("read_file", path="plan.md"), call("read_file", path="a")], "Done."])
    DeepAgent("lead", second, folder=tmp_path / "work").run_sync("Go.", budget=Budget(requests=4), **stored)

    assert [item.text for item in second.requests[1].items[-2:]] == ["- [x] Take notes\n- [ ] Report\n", "Notes."]


def test_a_bad_folder_sub_agent_or_tool_name_is_refused_when_it_is_built(tmp_path):
    def read_file(path: str) -> str:
        return ""

    (tmp_path / "file").touch()
    for bad, complaint in [
        ({"folder": tmp_path / "file"}, "work folder"),
        ({"subagents": [read_file]}, "plain Agent"),
        ({"tools": [read_file]}, '2 tools named "read_file"'),
    ]:
        with pytest.raises(ConfigError, match=complaint):
            DeepAgent("lead", ScriptedModel([]), **{"folder": tmp_path, **bad})


def test_a_search_finds_every_place_in_one_long_line_and_each_offset_reads_true(tmp_path):
    text = "İ" * 300 + "Pump one" + "-" * 300 + "pump two"
    (tmp_path / "result.json").write_text(text, encoding="utf-8")
    found, listed = results_of(tmp_path, call("search_files", text="pump"), call("list_files", folder="x" * 300))
    places = re.findall(r"offset (\d+): (.*)", found.text)
    assert [excerpt.strip("İ-") for _, excerpt in places] == ["Pump one", "pump two"]
    assert all(text.startswith(excerpt, int(offset)) for offset, excerpt in places)
    assert listed.text == "There are no files there."


def test_file_calls_in_one_reply_take_effect_in_the_order_given(tmp_path):
    calls = [call("write_file", path="a", text="0" + "." * 100_000)]
    calls += [call("edit_file", path="a", old=str(n), new=str(n + 1)) for n in range(5)]
    calls += [call("read_file", path="a"), call("write_file", path="a", text="last")]
    model = ScriptedModel([calls, "Done."])
    DeepAgent("lead", model, folder=tmp_path).run_sync("Go.", store=tmp_path / "runs.db")
    read = model.requests[-1].items[-2]
    assert (read.text[:2], (tmp_path / "a").read_text()) == ("5.", "last")


def test_an_edit_keeps_the_byte_order_mark_and_line_ends_of_a_windows_file(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfx\r\ny\r\n")
    results_of(tmp_path, call("edit_file", path="a", old="x", new="1\n2"))
    assert (tmp_path / "a").read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ny\r\n"


def test_a_result_too_large_to_read_or_with_nowhere_to_go_does_not_end_the_run(tmp_path):
    def dump() -> str:
        return "pump" + "é" * 6_000_000

    moved, found = results_of(tmp_path / "a", call("dump"), call("search_files", text="pump"), tools=[dump])
    assert "the first 5,000,002 are in results/" in moved.text
    assert "offset 0: pumpé" in found.text
    _, lost = results_of(tmp_path / "b", call("write_file", path="results", text=""), call("dump"), tools=[dump])
    assert "could not be saved" in lost.text
