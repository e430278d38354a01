"""The GSM8K measurement, with a scripted model in place of the real one."""

import json

import pytest

from benchmarks.gsm8k import main, number_in

PROBLEMS = {
    "Easy?": ["1", "1", "1"],
    "First draft wrong?": ["7", "1", "1"],
    "All differ?": ["7", "8", "1", "1"],  # the last is said in discussion
}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("2 + 2 = 4\nAnswer: 4", 4),
        ("**Answer:** $70,000.00 over 3 years", 70000),
        ("The answer: unclear, say 2. Final answer: -1.5.", -1.5),
        ("So she makes 18.", 18),
        ("It is 9.\nAnswer:", 9),
        ("No idea.", None),
    ],
)
def test_the_answer_is_the_number_on_its_line_or_else_the_last(text, number):
    assert number_in(text) == number


def test_the_rows_share_their_drafts_and_a_second_run_asks_for_nothing(tmp_path, scripted_server):
    answers = [answer for given in PROBLEMS.values() for answer in given]
    server = scripted_server([f"Answer: {answer}" for answer in answers])
    problems, page = tmp_path / "problems.json", tmp_path / "page.md"
    problems.write_text(json.dumps([{"task": task, "expected": "1"} for task in PROBLEMS]))
    page.write_text("<!-- /gsm8k -->\n")
    for _ in range(2):
        main([str(problems), "--model", "openai:gpt-6-luna", "--runs", str(tmp_path), "--page", str(page)])
        assert len(server.requests) == len(answers)

    rows = [line.strip("| ").split(" | ") for line in page.read_text().splitlines() if " of 3 " in line]
    assert [row[1] for row in rows] == ["1 of 3", "2 of 3", "2 of 3", "3 of 3", "3 of 3"]
    one, vote, as_needed, discussion, both = (float(row[-1]) for row in rows)
    assert one < as_needed < vote == 1 < discussion and as_needed < both < discussion
