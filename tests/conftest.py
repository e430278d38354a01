"""The rules of the whole suite: no real keys, no servers but our own, and in CI no skips."""

import compileall
import os
import re
import signal
import subprocess
import tempfile
import urllib.request
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress

import pytest

import folkmoot
from tests.support import guard
from tests.support.programs import find_program, free_port, running, wait_until
from tests.support.server import ScriptedServer

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_OUTSIDE_SETTINGS = re.compile(
    r"(OPENAI|AZURE_OPENAI|ANTHROPIC|GOOGLE|GEMINI|OLLAMA|OAI|OTEL|LOGFIRE|TEMPORAL)_.*|.*_API_KEY"
    r"|FOLKMOOT_(?!CACHE$|TOOLS$).*"
)


def pytest_configure(config):
    for name in list(filter(_OUTSIDE_SETTINGS.fullmatch, os.environ)):
        del os.environ[name]
    os.environ["FOLKMOOT_LOCAL_THREADS"] = "1"  # tests run side by side, and llama.cpp's threads spin
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"  # logfire's would double the start-up of every program
    # A background job starts with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(config, "workerinput"):
        # Under PYTHONDONTWRITEBYTECODE, as in many containers, every program that a test starts would compile it anew.
        compileall.compile_dir(folkmoot.__path__[0], quiet=1)
    folder = tempfile.TemporaryDirectory(prefix="folkmoot-guard-")
    config.add_cleanup(folder.cleanup)
    guard.start(os.path.join(folder.name, "refusals"))


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    """Say what was skipped: each reason once, with its files."""
    files_by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", ()):
        reason = report.longrepr[-1].removeprefix("Skipped: ")
        files_by_reason[reason][report.nodeid.partition("::")[0]] += 1
    if not files_by_reason:
        return
    terminalreporter.section("skipped tests", yellow=True)
    for reason, files in sorted(files_by_reason.items()):
        terminalreporter.line(reason, bold=True)
        for file, count in sorted(files.items()):
            terminalreporter.line(f"{count:>6} in {file}")
    terminalreporter.line('To name each: make test ARGS="-rs --no-fold-skipped"')


@pytest.fixture(autouse=True)
def _no_connection_was_refused():
    yield
    if refused := guard.take_refusals():
        pytest.fail(f"The test tried to reach servers that it did not start: {', '.join(sorted(set(refused)))}")


@pytest.fixture
def scripted_server(monkeypatch):
    """Starts a `ScriptedServer` with the given arguments. `openai:` models go to the latest, in subprocesses too."""
    with ExitStack() as servers:

        def start(replies=None, **options):
            server = servers.enter_context(ScriptedServer(replies, **options))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start


@pytest.fixture(scope="session")
def local_gguf():
    """The path of a small real model, downloaded once per machine. Use it as `f"local:{local_gguf}"`."""
    from folkmoot.models.providers.local.weights import locate

    with guard.lifted():
        return locate(SMALL_MODEL).fetch()


@pytest.fixture(scope="session")
def llama_server(local_gguf, tmp_path_factory):
    """The base URL, ending in /v1, of a real llama-server on the small model. Its template renders tools."""
    port = free_port()
    command = [find_program("llama-server"), "-m", local_gguf, "--host", "127.0.0.1", "--port", port]
    command += ["--threads", 1, "--ctx-size", 8192, "--jinja"]
    log = tmp_path_factory.mktemp("llama-server") / "log"
    with log.open("wb") as output, running(command, stdout=output, stderr=subprocess.STDOUT) as process:

        def is_up():
            assert process.poll() is None, log.read_text(errors="replace")
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                return True
            return False

        wait_until(is_up, "llama-server")
        yield f"http://127.0.0.1:{port}/v1"
