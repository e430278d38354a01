"""The manual's lines for each client work against `folkmoot serve`, at the addresses that it prints."""

import subprocess
import sys

from tests.manual.pages import ROOT, blocks
from tests.server.serving import command


def test_serve_prints_each_way_in_and_the_manual_s_clients_reach_them(store, tmp_path, scripted_server):
    scripted_server(["One.", "Two.", "Three."])
    (tmp_path / "desk.yaml").write_text("model: openai:gpt-6-luna\nagents: [{name: clerk}]\nmax_turns: 1\n")

    with command(tmp_path / "desk.yaml", "--store", store, "--max-usd", "0.05") as client:
        announced = "".join(iter(client.process.stdout.readline, "Ctrl-C stops it.\n"))
        program = "\n".join(block.code for block in blocks(ROOT / "docs/protocols.md", "python"))
        program = program.replace("http://127.0.0.1:8765/", client.url)
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=240)

    assert all(f"{client.url}{path}\n" in announced for path in ("api", "v1", "mcp", "ag-ui/desk", "a2a/desk"))
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["One.", "Two.", "Three."], done.stderr
