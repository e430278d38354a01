"""Environments for the contenders, the model server, and taking measurements in turn.

Every measurement is a fresh process, so that no contender inherits another's imports, heap or connections.
"""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "folkmoot" / "benchmarks"
# No key, tracing setting or PYTHON* switch of the user's reaches a contender.
ENV = {name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TMPDIR") if name in os.environ}

# name: its label in tables, and what to install. folkmoot gets its base install, without the test tools.
CONTENDERS = {
    "folkmoot": ("folkmoot", [f"--editable={ROOT}"]),
    "agentchat": (
        "AutoGen AgentChat 0.7.5",
        ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5", "openai[aiohttp]"],
    ),
    "classic": ("Classic AutoGen 0.14.1", ["autogen[openai,diskcache]==0.14.1"]),
    "langgraph": (
        "LangGraph 1.3.6",
        ["langgraph==1.3.6", "langgraph-checkpoint-sqlite", "langchain-openai", "openai[aiohttp]"],
    ),
    "pydantic_ai": ("Pydantic AI 2.82.0", ["pydantic-ai-slim[openai]==2.82.0", "openai[aiohttp]"]),
}
LABELS = {name: label for name, (label, _) in CONTENDERS.items()}
PEERS = [name for name in CONTENDERS if name != "folkmoot"]


def python_for(name, *requirements):
    """The interpreter of an environment with that contender, or with `requirements`. It is installed on first use."""
    requirements = requirements or CONTENDERS[name][1]
    recipe = [sys.version, requirements, (ROOT / "pyproject.toml").read_text() if name == "folkmoot" else ""]
    home = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    with FileLock(home.with_suffix(".lock")):
        if not (home / "installed").exists():
            print(f"Installing {name} in {home}", file=sys.stderr)
            uv = [sys.executable, "-m", "uv", "--quiet"]
            subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, home], check=True)
            subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", home, *requirements], check=True)
            (home / "installed").touch()
    return home / "bin/python"


def start(python, target, *, stderr=None, **arguments):
    """Start `module:function` of this package on `python`."""
    command = [python, "-m", "benchmarks.child", target, json.dumps(arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, env=ENV, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def measure(python, target, **arguments):
    """What `module:function`, sync or async, returns in a process of its own: a dict, to which `peak_mb` is added."""
    with start(python, target, stderr=subprocess.PIPE, **arguments) as process:
        output, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{target} failed with {arguments}:\n{errors[-5000:]}")
    return json.loads(output)


def alternate(trials, repeats):
    """Run each of `{name: function}` in turn, `repeats` times over, and give each one's median of each figure."""
    runs = {name: [] for name in trials}
    for _ in range(repeats):
        for name, trial in trials.items():
            runs[name].append(trial())
    return {name: {key: statistics.median(run[key] for run in own) for key in own[0]} for name, own in runs.items()}


class ModelServer:
    def __init__(self, url):
        self.url = url

    def totals(self):
        """The `calls`, `tokens` and `prompt_characters` that it has been asked for."""
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{self.url}/totals") as response:
            return json.load(response)


@contextmanager
def model_server(**settings):
    """The scripted server in another process. See `server.serve` for the settings."""
    with start(sys.executable, "server:serve", **settings) as process:
        try:
            yield ModelServer(process.stdout.readline().strip())
        finally:
            process.kill()


@contextmanager
def scratch():
    """A path for a store, in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="folkmoot-bench-") as folder:
        yield os.path.join(folder, "runs.db")
