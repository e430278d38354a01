"""Which GGUF file a `local:` name means, and fetching it once.

A file appears in the cache whole or not at all, so if it is there, neither the lock nor the network is touched.
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from folkmoot.errors import ConfigError, suggest

DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"

_CONVERTIBLE = re.compile(r"HuggingFaceTB/SmolLM2-[\w.]+-Instruct", re.IGNORECASE)
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:[/:](?P<file>\w[\w./-]*))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class OnDisk:
    path: Path

    def fetch(self) -> Path:
        return self.path


@dataclass(frozen=True, slots=True)
class OnHub:
    repo: str
    file: str  # a file's name, or a part of one such as Q4_K_M; empty for the only one

    @property
    def path(self) -> Path:
        cache = os.environ.get("FOLKMOOT_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "folkmoot")
        name = f"{self.repo}/{self.file}".lower().removesuffix(".gguf").strip("/").replace("/", "--")
        return Path(cache, "models", f"{name}.gguf").expanduser()

    def fetch(self) -> Path:
        if self.path.exists():
            return self.path
        staging = self.path.with_suffix(".partial")  # kept after a failure, so what was downloaded is not lost
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                if not self.path.exists():
                    made = self._download(staging)
                    with made.open("r+b") as file:
                        os.fsync(file.fileno())
                    made.replace(self.path)
                    shutil.rmtree(staging)
        except ConfigError:
            raise
        except Exception as error:  # the hub's client has no base class for its errors
            raise ConfigError(
                f'Can\'t fetch the model "{self.repo}" from Hugging Face into {self.path.parent}: {error}\n'
                "Check the name, the network and the disk, or name a file that you have: local:path/to/model.gguf"
            ) from error
        return self.path

    def _download(self, folder: Path) -> Path:
        from huggingface_hub import hf_hub_download, list_repo_files

        from folkmoot.models.providers.local.convert import SOURCES, convert

        if self.file or not _CONVERTIBLE.fullmatch(self.repo):
            return Path(hf_hub_download(self.repo, self._choose(list_repo_files(self.repo)), local_dir=folder))
        for source in SOURCES:
            hf_hub_download(self.repo, source, local_dir=folder)
        convert(folder, folder / "model.gguf")
        return folder / "model.gguf"

    def _choose(self, files: list[str]) -> str:
        models = [file for file in files if file.lower().endswith(".gguf") and "mmproj" not in file.lower()]
        if not models:
            raise ConfigError(f'"{self.repo}" holds no GGUF file. Name a repository that does; most end in "-GGUF".')
        wanted = self.file.lower()
        found = [file for file in models if file.lower() == wanted] or [f for f in models if wanted in f.lower()]
        if any(re.search(r"-\d{5}-of-\d{5}\.gguf$", file) for file in found):
            raise ConfigError(f'"{self.repo}" has that model in parts. Download them, and give the path of the first.')
        if len(found) != 1:
            raise ConfigError(
                f'Name one GGUF file of "{self.repo}", as in local:{self.repo}/{(found or models)[0]}. '
                + suggest(self.file, found or models)
            )
        return found[0]


def locate(name: str) -> OnDisk | OnHub:
    """What `local:<name>` refers to. Nothing is downloaded yet."""
    path = Path(os.path.expanduser(name))
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ConfigError(f"{path} is not a GGUF file. Local models must be in that format.")
        return OnDisk(path.resolve())
    hub = _HUB_NAME.fullmatch(name or DEFAULT)
    # A mistyped path must not be sent to the hub as a name.
    if not hub or hub["repo"].lower().endswith(".gguf") or (name and Path(hub["repo"]).is_dir()):
        raise ConfigError(
            f"There is no model file at {path.absolute()}. After local:, write the path of a GGUF file, or a name on "
            "Hugging Face such as owner/repo/file.gguf."
        )
    return OnHub(hub["repo"], hub["file"] or "")
