"""PDFs from the command line."""

import base64
import json
import os
from pathlib import Path

from tests.support.pdfs import pdf


def files_in(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return [(part["file"]["filename"], part["file"]["file_data"].partition(",")[2]) for part in parts if "file" in part]


def test_a_pdf_goes_with_the_task_and_is_not_needed_to_resume(cli, pair, write, scripted_server):
    server, lease = scripted_server(), pdf(2)

    begun = cli("run", pair(), "--document", write("lease.pdf", lease), "--run-id", "r", "--max-requests", 1, code=3)
    os.remove("lease.pdf")
    cli("resume", "r", "--max-requests", 4)

    assert [files_in(body) for body in server.requests] == [[("lease.pdf", base64.b64encode(lease).decode())]] * 4
    assert "lease.pdf, 2 pages" in begun.stdout + begun.stderr


def test_each_item_of_a_batch_has_its_own_pdf_and_a_broken_one_fails_alone(cli, pair, write, scripted_server):
    server = scripted_server()
    os.mkdir("in")
    for name, data in {"a.pdf": pdf(1), "b.pdf": pdf(2), "c.pdf": b"no PDF"}.items():
        write(f"in/{name}", data)
    write("in/tasks.csv", "Task,Document\nSum it up.,a.pdf\nSum it up., b.pdf\nSum it up.,c.pdf\n")

    cli("batch", pair("max_turns: 1"), "in/tasks.csv", "--out", "out.jsonl", code=1)

    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert sorted(files_in(body)[0][0] for body in server.requests) == ["a.pdf", "b.pdf"]
    assert [row["status"] == "failed" for row in rows] == [False, False, True] and "c.pdf" in rows[2]["error"]
