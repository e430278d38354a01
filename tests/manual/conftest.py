import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.manual.pages import ROOT
from tests.manual.reader import Reader
from tests.support.pdfs import pdf
from tests.support.programs import running

HERE = Path(__file__).parent
ONE_PIXEL = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b550000000a49444154789c6360000000020001"
    "48afa4710000000049454e44ae426082"
)


@pytest.fixture(scope="session")
def shims():
    """A folder with a `python` and a `folkmoot` that start quickly."""
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be shorter than pytest's are
        folder, zygote = Path(name), HERE / "zygote.py"
        for program in ("python", "folkmoot"):
            ask = shlex.join([sys.executable, "-IS", str(zygote), "ask", f"{folder}/socket", program])
            (folder / program).write_text(f'#!/bin/sh\nexec {ask} "$@"\n')
            (folder / program).chmod(0o755)
        serve = [sys.executable, "-uB", zygote, "serve", folder / "socket"]
        with running(serve, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            assert process.stdout.readline() == b"Ready.\n"
            yield folder


@pytest.fixture
def follow(shims, tmp_path, scripted_server):
    """Follows a page in a new folder, with the files that pages take for granted. Returns the model server."""
    shutil.copytree(HERE / "given", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "invoices").mkdir()
    for name in ("lease.pdf", "invoices/march.pdf", "invoices/april.pdf"):
        (tmp_path / name).write_bytes(pdf(title=name))
    for name in ("design.png", "screen.png"):
        (tmp_path / name).write_bytes(ONE_PIXEL)

    def follow(page, replies=None):
        server = scripted_server(replies)
        with Reader(tmp_path, shims) as reader:
            reader.follow(page)
        return server

    return follow
