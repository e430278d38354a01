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
from tests.local.tiny_granite import published_files

GRANITE = "ibm-granite/granite-3.3-2b-instruct"

REPOS = {
    "acme/one-GGUF": ["README.md", "one.gguf", "mmproj-one.gguf"],
    "acme/two-GGUF": ["two-Q4_K_M.gguf", "two-Q8_0.gguf"],
    "acme/parts-GGUF": ["big-00001-of-00002.gguf", "big-00002-of-00002.gguf"],
    "acme/plain": ["model.safetensors"],
    DEFAULT: ["config.json", "tokenizer.json", "model.safetensors"],
}


class Hub(BaseHTTPRequestHandler):
    """Serves `server.repos`. It lists a file in `server.sizes` at that size, and hangs up on one in `server.cut`."""

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        listed, _, _ = path.removeprefix("/api/models/").partition("/tree/")
        repo, _, file = path[1:].partition("/resolve/main/")
        repos, body = self.server.repos, b""
        if listed in repos:
            sizes = {name: self.server.sizes.get(name, len(data)) for name, data in repos[listed].items()}
            entries = [{"type": "file", "path": name, "size": size, "oid": "0"} for name, size in sizes.items()]
            body = json.dumps(entries).encode()
        elif file in repos.get(repo, ()):
            body = repos[repo][file]
            self.server.downloads += [file] * (self.command == "GET")
        self.send_response(200 if body else 404)
        is_cut = self.command == "GET" and file in self.server.cut
        if not is_cut:
            self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return body[: len(body) // 2] if is_cut else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos = {repo: {name: f"GGUF{name}".encode() for name in names} for repo, names in REPOS.items()}
        server.repos[GRANITE] = published_files()
        server.downloads, server.sizes, server.cut = [], {}, set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("FOLKMOOT_CACHE", str(tmp_path))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def fetch(name, setup=""):
    """In a process of its own, as the hub's client reads its settings on import."""
    script = "from folkmoot.models.providers.local.weights import locate\n"
    script += f"{setup}\nprint(locate({name!r}).fetch().read_bytes()[:30].decode('latin-1'), end='')"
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
        ("acme/plain", f"converts only {DEFAULT} and {GRANITE}"),
        ("acme/absent", 'Can\'t fetch the model "acme/absent"'),
        ("", f'Can\'t convert "{DEFAULT}": its files are damaged'),
    ],
)
def test_a_fetch_that_fails_says_why_and_leaves_no_model(hub, tmp_path, name, message):
    assert message in fetch(name).communicate()[1].partition("errors.ConfigError")[2]
    assert not list(tmp_path.glob("models/*.gguf"))


def refusal(name, setup=""):
    return fetch(name, setup).communicate()[1].partition("errors.ConfigError")[2]


def kept(cache):
    return sorted(path.name for path in (cache / "models").rglob("*") if path.is_file() and path.stat().st_size > 200)


def test_a_download_cut_short_leaves_only_whole_files_and_the_next_try_carries_on(hub, tmp_path):
    first, second = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
    hub.cut = {second}
    assert "Check the name, the network and the disk, and try again" in refusal(GRANITE)
    assert kept(tmp_path) == ["config.json", first, "tokenizer.json"]

    hub.cut, hub.downloads = set(), []
    assert fetch(GRANITE).communicate()[0].startswith("GGUF")
    assert hub.downloads == [second]
    assert kept(tmp_path) == ["ibm-granite--granite-3.3-2b-instruct.gguf"]


@pytest.mark.parametrize(
    ("name", "file"), [(GRANITE, "model-00001-of-00002.safetensors"), ("acme/one-GGUF", "one.gguf")]
)
def test_a_model_too_big_for_the_memory_or_the_disk_is_refused_before_any_download(hub, name, file):
    hub.sizes[file] = 10**15
    assert "GB of memory, and this machine has" in refusal(name)
    hub.sizes[file] = 10**9
    small_disk = "import shutil, types; shutil.disk_usage = lambda path: types.SimpleNamespace(free=9 * 10**8)"
    assert "has 0.9 GB free. Make room, or set FOLKMOOT_CACHE" in refusal(name, small_disk)
    assert not hub.downloads


def test_a_disk_that_fills_during_conversion_leaves_no_part_of_a_model(hub, tmp_path):
    full_disk = "import gguf\ndef write(*_): raise OSError(28, 'No space left on device')\n"
    full_disk += "gguf.GGUFWriter.write_tensor_data = write"
    assert "No space left on device" in refusal(GRANITE, full_disk)
    assert not list(tmp_path.rglob("*.gguf"))


def test_an_architecture_that_we_cannot_convert_is_named_and_nothing_is_kept(hub, tmp_path):
    files = hub.repos[GRANITE]
    files["config.json"] = files["config.json"].replace(b'"granite"', b'"mamba"')
    assert "its architecture is mamba, not granite" in refusal(GRANITE)
    assert not kept(tmp_path)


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
