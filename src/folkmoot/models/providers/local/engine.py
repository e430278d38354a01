"""llama.cpp in this process: one loaded model per file and window, shared by every agent, run and thread.

The binding always opens a loopback port, so we lock it with a random key and send everything through it. That needs
no thread per call, and closing the connection cancels the work.
"""

import atexit
import json
import os
import secrets
import threading
import urllib.request
from pathlib import Path

import psutil
import xllamacpp  # type: ignore[import-untyped]

from folkmoot.errors import ConfigError
from folkmoot.models.providers.local.room import require_memory


class Engine:
    """A loaded model, and the address at which it answers."""

    def __init__(self, path: Path, context_window: int) -> None:
        require_memory(str(path), path.stat().st_size)
        key = secrets.token_urlsafe(32)
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx = context_window
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
        params.n_batch = params.n_ubatch = 128  # Ctrl-C waits for the batch in hand
        params.cache_ram_mib = 1024  # keeps each member's prompt warm while the others speak
        params.api_keys = [key]
        params.ui = params.endpoint_slots = False
        params.verbosity = 0
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError:
            raise ConfigError(
                f"llama.cpp can't load {path}. It may be damaged (delete it and fetch it again), of a newer kind than "
                "this xllamacpp knows, or too big for this machine's memory."
            ) from None
        self.url: str = self._server.listening_address
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(f"{self.url}/props", headers=self.headers)) as response:
            props = json.load(response)
        self.context_window: int = props["default_generation_settings"]["n_ctx"]  # no more than it was trained for
        self.shows_tools: bool = props["chat_template_caps"]["supports_tools"]

    def close(self) -> None:
        del self._server


_engines: dict[tuple[Path, int], Engine] = {}
_loading = threading.Lock()


def load(path: Path, context_window: int) -> Engine:
    with _loading:
        if (path, context_window) not in _engines:
            _engines[path, context_window] = Engine(path, context_window)
        return _engines[path, context_window]


@atexit.register
def _close_all() -> None:
    """Stop llama.cpp's threads before the C++ runtime takes its globals from under them."""
    _loading.acquire()  # for good, so that a download that ends now loads nothing
    for engine in _engines.values():
        engine.close()


def _threads() -> int:
    """One per physical core that we may use. llama.cpp's threads spin, so one too many slows them all."""
    if setting := os.environ.get("FOLKMOOT_LOCAL_THREADS", "").strip():
        if not setting.isdecimal() or not 1 <= int(setting) <= xllamacpp.GGML_MAX_N_THREADS:
            raise ConfigError(f'FOLKMOOT_LOCAL_THREADS must be a number of threads, such as 4, not "{setting}".')
        return int(setting)
    cores = psutil.cpu_count(logical=False) or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores
