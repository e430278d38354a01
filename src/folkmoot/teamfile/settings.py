"""A team file's models, and its values that come from the environment.

The file is stored with each run, so a key may stand in it only as the name of a variable.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from folkmoot.errors import ConfigError
from folkmoot.models import Model
from folkmoot.models.adapter import NotSet
from folkmoot.teamfile.document import Place
from folkmoot.teamfile.parsing import MAX_NESTING
from folkmoot.teamfile.python import load_object
from folkmoot.usage import Price

_SECRET_NAME = re.compile(r"(?i)(authorization|auth|key|token|secret|cookie|password|credentials?)$")
_SECRET_INSIDE = re.compile(r"(?i)://[^/@\s:]*:[^/@\s]+@|[?&-](api[-_]?key|key|\w*token|secret|password)[= ]\S")

# What a model keeps when --model replaces it. An address and its key stay only with their own provider.
_ANY_MODEL = ("max_output_tokens", "temperature", "timeout", "retries", "concurrency")
_SAME_PROVIDER = (*_ANY_MODEL, "base_url", "api_key", "extra_headers", "profile", "client")

_UNSET = "http://unset.invalid"  # passes for a URL or a key while the rest of the file is checked
_MOST_FALLBACKS = 50

ModelSettings = dict[str, Place]


@dataclass
class Settings:
    """`lacks` collects what only this machine is missing, such as a key: the file is sound, but can't run here."""

    folder: Path
    named_models: dict[str, Place]
    override: str | None
    lacks: list[ConfigError] = field(default_factory=list)
    _models: dict[str, Model] = field(default_factory=dict)

    def text(self, place: Place) -> str:
        if "env" not in place:
            return str(place.value)
        variable = place.value["env"]
        if not (value := os.environ.get(variable, "").strip()):
            self.lacks.append(place.error(f"The environment variable {variable} is not set. Set it, then run again."))
            return _UNSET
        return f"{place.value.get('prefix', '')}{value}"

    def table(self, place: Place) -> dict[str, str]:
        return {name: self.text(value) for name, value in place.items()}

    def merged(self, place: Place, outer: ModelSettings, depth: int = 0) -> ModelSettings:
        """A model's own settings over those of the entry that it names or, if it has no name, of the team's model."""
        own = {"name": place} if isinstance(place.value, str) else dict(place.items())
        if "name" not in own:
            return outer | own
        entry = self.named_models.get(own["name"].value)
        if entry is None or entry is place:
            return own
        if depth > MAX_NESTING:
            raise place.error("These entries of models name each other in a circle. Give one a provider:name.")
        del own["name"]
        return self.merged(entry, outer, depth + 1) | own

    def model(self, settings: ModelSettings, depth: int = 0) -> Model:
        if self.override and not depth:
            settings = self._overridden(settings, self.override)
        # One object for equal settings, so that a thousand members don't each set up an adapter.
        key = repr({name: place.value for name, place in settings.items()})
        if key not in self._models:
            if depth > MAX_NESTING:
                raise settings["name"].error("These models fall back on each other in a circle. Remove one fallback.")
            self._models[key] = self._build(settings, depth)
        return self._models[key]

    def _overridden(self, settings: ModelSettings, name: str) -> ModelSettings:
        given, old = Place(name, "--model"), settings["name"].value
        if name == old:
            return settings
        is_same_provider = _provider(name) == _provider(old) and name not in self.named_models
        kept = {key: settings[key] for key in (_SAME_PROVIDER if is_same_provider else _ANY_MODEL) if key in settings}
        return self.merged(given, {"name": settings["name"]}) | kept

    def _build(self, settings: ModelSettings, depth: int) -> Model:
        arguments: dict[str, Any] = {}
        for key, place in settings.items():
            with place.blamed():
                arguments[key] = self._argument(key, place, settings, depth)
                Model(**{"name": "any", key: arguments[key]})  # alone, so that an error has this setting's line
        model = Model(**arguments)
        if next(islice(_fallbacks(model), _MOST_FALLBACKS, None), None):
            raise settings["fallback"].error(f"This model has over {_MOST_FALLBACKS} fallbacks in all. Give it fewer.")
        try:
            model.adapter  # noqa: B018
        except ConfigError as error:
            if not (isinstance(error, NotSet) or isinstance(error.__cause__, ImportError)):
                raise settings["name"].error(str(error)) from None
            self.lacks.append(settings["name"].error(str(error)))
        return model

    def _argument(self, key: str, place: Place, settings: ModelSettings, depth: int) -> Any:
        match key:
            case "name" if _provider(place.value) == "local":
                file = self.folder / place.value.partition(":")[2]
                return f"local:{file}" if place.file != "--model" and file.is_file() else place.value
            case "base_url" | "api_key":
                return self.text(place)
            case "client":
                return load_object(place.value, self.folder)
            case "extra_headers":
                return self.table(place)
            case "price":
                return Price(**place.value) if "input" in place else Price(*place.value)
            case "fallback":
                own = {name: one for name, one in settings.items() if name != "fallback"}
                return [self.model(self.merged(one, own), depth + 1) for one in place.each()]
        return place.value


def refuse_secrets(place: Place) -> None:
    """Over the whole file, since a model that this run doesn't use is stored with it too."""
    if isinstance(place.value, list):
        for one in place.each():
            refuse_secrets(one)
    for key, inner in place.items() if isinstance(place.value, dict) else ():
        if key in ("api_key", "base_url", "url"):
            _refuse_secret(inner, key)
        elif key in ("extra_headers", "headers", "env") and isinstance(inner.value, dict):
            for name, value in inner.items():
                _refuse_secret(value, name)
        elif key == "command":
            flag = ""
            for part in inner.each():
                _refuse_secret(part, flag)
                flag = part.value if str(part.value).startswith("--") else ""
        elif key == "models" and isinstance(inner.value, dict):
            for _, model in inner.items():
                refuse_secrets(model)
        elif key not in ("output", "transitions", "forbid", "equals"):  # whose keys are the user's own words
            refuse_secrets(inner)


def _refuse_secret(place: Place, name: str) -> None:
    if "env" in place:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable := str(place.value["env"])) and variable not in os.environ:
            raise place.error("env takes the name of an environment variable, such as MY_KEY, not its value.")
    elif isinstance(place.value, str) and (_SECRET_NAME.search(name) or _SECRET_INSIDE.search(place.value)):
        raise place.error(
            "A key or password can't stand in a team file, which is stored with each run. "
            "Put the value in an environment variable, and write {env: THAT_VARIABLE} in its place."
        )


def _fallbacks(model: Model) -> Iterator[Model]:
    for fallback in model.fallback:
        yield fallback
        yield from _fallbacks(fallback)


def _provider(model: str) -> str:
    return model.partition(":")[0].strip().casefold()
