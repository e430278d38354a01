"""Which file a `local:` name means, and fetching it, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from folkmoot.errors import ConfigError
from folkmoot.models import Model
from folkmoot.models.providers.local.weights import DEFAULT, OnDisk, OnHub, locate

REPOS = {
    "acme/one-GGUF": ["README.md", "one.gguf", "mmproj-one.gguf"],
    "acme/two-GGUF": ["two-Q4_K_M.gguf", "two-Q8_0.gguf"],
    "acme/parts-GGUF": ["big-00001-of-00002.gguf", "big-00002-of-00002.gguf"],
    "acme/plain": ["model.safetensors"],
    DEFAULT: ["config.json", "tokenizer.json", "model.safetensors"],
}


class Hub(BaseHTTPRequestHandler):
    """Each file holds "GGUF" and its own name."""

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        listed, _, _ = path.removeprefix("/api/models/").partition("/tree/")
        repo, _, file = path[1:].partition("/resolve/main/")
        body = b""
        if listed in REPOS:
            body = json.dumps(
                [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in REPOS[listed]]
            ).encode()
        elif file in REPOS.get(repo, ()):
            body = f"GGUF{file}".encode()
            self.server.downloads += [file] * (self.command == "GET")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.downloads = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("FOLKMOOT_CACHE", str(tmp_path))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def fetch(name):
    """In a process of its own, as the hub's client reads its settings on import."""
    script = "from folkmoot.models.providers.local.weights import locate\n"
    script += f"print(locate({name!r}).fetch().read_text(), end='')"
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_two_processes_share_one_download_and_a_third_needs_no_hub(hub, tmp_path):
    assert [process.communicate()[0] for process in [fetch("acme/one-GGUF"), fetch("acme/one-GGUF")]] == [
        "GGUFone.gguf"
    ] * 2
    assert hub.downloads == ["one.gguf"]
    hub.RequestHandlerClass = BaseHTTPRequestHandler  # which answers 501 to everything
    assert fetch("ACME/one-gguf").communicate() == ("GGUFone.gguf", "")
    assert {os.path.splitext(name)[1] for name in os.listdir(tmp_path / "models")} <= {".gguf", ".lock"}


@pytest.mark.parametrize("name", ["acme/two-GGUF/two-Q8_0.gguf", "acme/two-GGUF:q8_0"])
def test_a_file_is_chosen_by_its_name_or_a_part_of_it(hub, name):
    assert fetch(name).communicate()[0] == "GGUFtwo-Q8_0.gguf"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/two-GGUF", "as in local:acme/two-GGUF/two-Q4_K_M.gguf"),
        ("acme/two-GGUF/two-Q8_O.gguf", 'Did you mean "two-Q8_0.gguf"?'),
        ("acme/parts-GGUF", "in parts"),
        ("acme/plain", "holds no GGUF file"),
        ("acme/absent", 'Can\'t fetch the model "acme/absent"'),
        ("", f'Can\'t fetch the model "{DEFAULT}"'),  # the stand-in's files can't be converted
    ],
)
def test_a_fetch_that_fails_says_why_and_leaves_no_model(hub, tmp_path, name, message):
    assert message in fetch(name).communicate()[1].partition("errors.ConfigError")[2]
    assert not list(tmp_path.glob("models/*.gguf"))


def test_a_file_on_disk_wins_over_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("acme/models/a.gguf") == OnHub("acme/models", "a.gguf")
    (tmp_path / "acme/models").mkdir(parents=True)
    (tmp_path / "acme/models/a.gguf").write_bytes(b"GGUF")
    assert locate("acme/models/a.gguf") == OnDisk(tmp_path / "acme/models/a.gguf")
    with pytest.raises(ConfigError, match="no model file at"):
        locate("acme/models/b.gguf")


@pytest.mark.parametrize(
    "name", ["a.gguf", "models/a.gguf", "./my/models/a.gguf", "/no/such/a.gguf", "llama3", "~nobody0/a"]
)
def test_a_missing_file_is_an_error_before_any_call(name):
    with pytest.raises(ConfigError, match="no model file at"):
        _ = Model(f"local:{name}").adapter


def test_a_file_in_another_format_is_refused(tmp_path):
    (tmp_path / "model.bin").write_bytes(b"PK")
    with pytest.raises(ConfigError, match="not a GGUF file"):
        locate(str(tmp_path / "model.bin"))
