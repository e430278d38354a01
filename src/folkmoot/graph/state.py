"""A graph's typed state, and the updates that nodes make to it.

Only updates are stored, never the state. Each goes through JSON on the first run too, so a replay builds equal values.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Generic, TypeVar, Union, get_args, get_origin, get_type_hints

from folkmoot.errors import ConfigError, RunFailed, suggest
from folkmoot.values import explain, paired_parts

S = TypeVar("S")

Update = dict[str, Any]  # field name to JSON value


class StateType(Generic[S]):
    """A user's state class: its fields, how each is stored, and how updates to it are combined."""

    def __init__(self, cls: Any) -> None:
        from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter

        self._cls = cls
        self._is_model = isinstance(cls, type) and issubclass(cls, BaseModel)
        is_dataclass = isinstance(cls, type) and dataclasses.is_dataclass(cls)
        if not (self._is_model or is_dataclass):
            raise ConfigError(f"A graph's state is a dataclass or a pydantic model class, not {cls!r}.")
        self.name = cls.__name__
        config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
        try:
            if self._is_model:
                self.fields = {name: field.rebuild_annotation() for name, field in cls.model_fields.items()}
            else:
                hints = get_type_hints(cls, include_extras=True)
                self.fields = {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}
            # In a tuple, because pydantic takes no config for a bare model or dataclass.
            self._adapters: dict[str, TypeAdapter[tuple[Any]]] = {
                name: TypeAdapter(tuple[hint], config=config)  # type: ignore[valid-type, arg-type]
                for name, hint in self.fields.items()
            }
        except (NameError, PydanticUserError) as error:
            raise ConfigError(
                f"The fields of {self.name} can't be stored as JSON: {str(error).partition('. ')[0]}. "
                "Use plain types defined at the top of a module, and pass connections and the like as deps."
            ) from None
        self.reducers = {name: reducer for name, hint in self.fields.items() if (reducer := _reducer(hint))}
        for name, hint in self.fields.items():
            if get_origin(hint) is Union and any(map(_reducer, get_args(hint))):
                raise ConfigError(f'"{name}" must combine its whole type, as in Annotated[list[str] | None, combine].')

    def require(self, field: str, user: str) -> None:
        if field not in self.fields:
            raise ConfigError(
                f'{user} names "{field}", which is no field of {self.name}. {suggest(field, self.fields)}'
            )

    def required(self) -> list[str]:
        """The fields that have no default."""
        if self._is_model:
            return [name for name, field in self._cls.model_fields.items() if field.is_required()]
        parameters = inspect.signature(self._cls).parameters.values()
        return [one.name for one in parameters if one.default is one.empty]

    def collects(self, field: str) -> bool:
        """Whether the field is a list that gathers what nodes write."""
        hint = get_args(self.fields[field])[0] if field in self.reducers else None
        return (get_origin(hint) or hint) is list

    def values(self, state: S) -> dict[str, Any]:
        return {name: getattr(state, name) for name in self.fields}

    def opening(self, given: object) -> Update:
        """The first state, given as itself or as a dict of its fields, in the form that is stored."""
        if not isinstance(given, self._cls | Mapping):
            raise ConfigError(f"This graph starts from a {self.name} or a dict of its fields, not {given!r:.80}.")
        try:
            stored = self.dump(given if isinstance(given, Mapping) else self.values(given), "The first state")
            self.load(stored)
        except (RunFailed, TypeError, ValueError) as error:
            raise ConfigError(f"Can't start from that {self.name}. {error}") from None
        return stored

    def unfit_field(self, stored: Update) -> str | None:
        """The first field whose stored value its type no longer takes."""
        for name, value in stored.items():
            try:
                self._decode(name, value)
            except ValueError:
                return name
        return None

    def load(self, stored: Update) -> S:
        return self._build({name: self._decode(name, value) for name, value in stored.items()})

    def dump(self, update: Mapping[str, Any], author: str) -> Update:
        from pydantic import ValidationError

        stored = {}
        for name, value in update.items():
            adapter = self._adapters.get(name)
            if not adapter:
                raise RunFailed(f'{author} sets "{name}", which is no field. {suggest(str(name), self.fields)}')
            try:
                checked = adapter.validate_python((value,))
                data = adapter.dump_json(checked, round_trip=True, by_alias=True)
                change = _first_change(checked[0], adapter.validate_json(data)[0])
            except ValueError as error:
                reason = explain(error).removeprefix("0: ") if isinstance(error, ValidationError) else error
                raise RunFailed(f'{author} sets "{name}" to a value that does not fit it: {reason}') from None
            if change:
                given, back = (type(part).__name__ for part in change)
                raise RunFailed(
                    f'{author} sets "{name}" to a value that would not come back from the journal as it is: its '
                    f"{given} would become {'another' if given == back else 'the type'} {back}. "
                    "Give the field a type that stores all of it."
                )
            stored[name] = json.loads(data)[0]
        return stored

    def apply(self, state: S, update: Update) -> S:
        values = self.values(state)
        for name, stored in update.items():
            value = self._decode(name, stored)
            values[name] = self.reducers[name](copy.copy(values[name]), value) if name in self.reducers else value
        return self._build(values)

    def _decode(self, name: str, stored: Any) -> Any:
        return self._adapters[name].validate_json(json.dumps([stored]))[0]

    def _build(self, values: dict[str, Any]) -> S:
        state: S = self._cls.model_validate(values, by_name=True) if self._is_model else self._cls(**values)
        return state


def _first_change(given: Any, back: Any) -> tuple[Any, Any] | None:
    """The first part of `given` that its JSON does not give `back`, and what stands in its place."""
    return next((pair for pair in paired_parts(given, back) if not _is_intact(*pair)), None)


def _is_intact(given: Any, back: Any) -> bool:
    is_nan = isinstance(given, float) and math.isnan(given) and isinstance(back, float)
    has_no_equality = type(given) is type(back) and inspect.getattr_static(given, "__eq__") is object.__eq__
    return is_nan or has_no_equality or bool(given == back)


def _reducer(hint: Any) -> Callable[[Any, Any], Any] | None:
    """The function in `Annotated[list[str], operator.add]`."""
    extras = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    return next((extra for extra in extras if inspect.isroutine(extra) or isinstance(extra, partial)), None)
