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
from folkmoot.models.providers.local.families import FAMILIES, Family, family_of
from folkmoot.models.providers.local.room import require_disk, require_memory

DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"

_SHARD = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:[/:](?P<file>\w[\w./-]*))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class OnDisk:
    """A GGUF file that the user has."""

    path: Path

    def fetch(self) -> Path:
        return self.path


@dataclass(frozen=True, slots=True)
class OnHub:
    """A model on Hugging Face, and its place in our cache."""

    repo: str
    file: str  # a file's name, or a part of one such as Q4_K_M; empty for the only one

    @property
    def path(self) -> Path:
        cache = os.environ.get("FOLKMOOT_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "folkmoot")
        name = f"{self.repo}/{self.file}".lower().removesuffix(".gguf").strip("/").replace("/", "--")
        return Path(cache, "models", f"{name}.gguf").expanduser()

    def fetch(self) -> Path:
        """The model's file, downloaded and if need be converted on first use."""
        if self.path.exists():
            return self.path
        staging = self.path.with_suffix(".partial")  # kept after a failure, so whole files aren't downloaded twice
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                if not self.path.exists():
                    made = self._make(staging)
                    with made.open("r+b") as file:
                        os.fsync(file.fileno())
                    made.replace(self.path)
                    shutil.rmtree(staging)
        except ConfigError:
            raise
        except Exception as error:  # the hub's client has no base class for its errors
            raise ConfigError(
                f'Can\'t fetch the model "{self.repo}" from Hugging Face into {self.path.parent}: {error}\n'
                "Check the name, the network and the disk, and try again. Or name a file that you have: "
                "local:path/to/model.gguf"
            ) from error
        return self.path

    def _make(self, folder: Path) -> Path:
        from huggingface_hub import RepoFile, list_repo_tree

        listed = list_repo_tree(self.repo, recursive=True)
        sizes = {entry.path: entry.size for entry in listed if isinstance(entry, RepoFile)}
        family = None if self.file else family_of(self.repo)
        if family:
            return self._convert(family, sizes, folder)
        file = self._choose(list(sizes))
        require_memory(self.repo, sizes[file])
        self._download({file: sizes[file]}, folder, spare=0)
        return folder / file

    def _convert(self, family: Family, sizes: dict[str, int], folder: Path) -> Path:
        from folkmoot.models.providers.local.convert import convert, converted_size

        shards = [name for name in sizes if _SHARD.fullmatch(name)]
        size = converted_size(sum(sizes[shard] for shard in shards), family)
        require_memory(self.repo, size)
        self._download({name: sizes[name] for name in ("config.json", "tokenizer.json", *shards)}, folder, spare=size)
        try:
            convert(folder, shards, family, folder / "model.gguf")
        except (ValueError, KeyError) as error:
            shutil.rmtree(folder)  # or every later try would read the same files
            raise ConfigError(
                f'Can\'t convert "{self.repo}": its files are damaged, or not of the kind that folkmoot knows '
                f"({error}). Try again, or name a GGUF file of this model: local:owner/repo/file.gguf"
            ) from error
        except BaseException:
            (folder / "model.gguf").unlink(missing_ok=True)
            raise
        return folder / "model.gguf"

    def _download(self, sizes: dict[str, int], folder: Path, *, spare: int) -> None:
        """Fetch these files, if the disk will hold them and `spare` bytes more."""
        from huggingface_hub import hf_hub_download

        missing = sum(size for name, size in sizes.items() if not (folder / name).exists())
        require_disk(self.repo, missing + spare, folder.parent)
        for name in sizes:
            hf_hub_download(self.repo, name, local_dir=folder)  # it checks the size, and keeps no part of a file

    def _choose(self, files: list[str]) -> str:
        models = [file for file in files if file.lower().endswith(".gguf") and "mmproj" not in file.lower()]
        if not models:
            convertible = " and ".join(family.example for family in FAMILIES)
            raise ConfigError(
                f'"{self.repo}" holds no GGUF file, and folkmoot converts only {convertible}, in any size. '
                'Name a repository that holds one; most end in "-GGUF".'
            )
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
