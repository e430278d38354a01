"""The cluster page's three processes, started with its own commands."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.manual.pages import ROOT, blocks
from tests.support.programs import find_program, free_port, running

PAGE = ROOT / "docs/cluster.md"


def test_a_host_a_worker_and_a_sender_work_as_the_page_shows(tmp_path):
    port = str(free_port())
    shell, sender, shown = (block.code.replace("7233", port) for block in blocks(PAGE) if block.run_by)
    host, worker, send = (shlex.split(line, comments=True) for line in shell.splitlines())
    status, header, *_ = shown.splitlines()
    (tmp_path / "sender.py").write_text(sender)
    (tmp_path / "shop.py").write_text(blocks(ROOT / "docs/actors.md")[0].code.partition("async with")[0])
    programs = [Path(sys.executable).parent, Path(find_program("temporal")).parent, os.environ["PATH"]]
    settings = {"PATH": os.pathsep.join(map(str, programs)), "TEMPORAL_ADDRESS": f"localhost:{port}"}
    place = {"cwd": tmp_path, "env": {**os.environ, **settings, "XDG_STATE_HOME": str(tmp_path)}, "text": True}

    with running(host, **place, stderr=subprocess.PIPE) as server:
        assert "listening" in server.stderr.readline()
        with running(worker, **place, stderr=subprocess.PIPE) as serving:
            assert "Serving" in serving.stderr.readline()
            replies = [subprocess.check_output(send, **place) for _ in range(2)]
            table = subprocess.check_output(status.split()[1:], **place).splitlines()

    assert replies == ["2\n", "4\n"]
    assert [line.split() for line in table] == [header.split(), ["counter", "1", "1", "of", "1", "0", "0", "-"]]
