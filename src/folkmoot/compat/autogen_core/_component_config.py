"""Objects that can be written down as a config and made again from it.

Loading one imports the module that it names, so a config is as trusted as code.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel

ConfigT = TypeVar("ConfigT", bound=BaseModel)
ComponentType = str

_SHORT_NAMES = dict.fromkeys(
    ("OpenAIChatCompletionClient", "openai_chat_completion_client"),
    "autogen_ext.models.openai.OpenAIChatCompletionClient",
)


class ComponentModel(BaseModel):
    provider: str
    component_type: ComponentType | None = None
    version: int | None = None
    component_version: int | None = None
    description: str | None = None
    label: str | None = None
    config: dict[str, Any]


class ComponentToConfig(Generic[ConfigT]):
    component_type: ClassVar[ComponentType]
    component_version: ClassVar[int] = 1
    component_provider_override: ClassVar[str | None] = None
    component_description: ClassVar[str | None] = None
    component_label: ClassVar[str | None] = None

    def _to_config(self) -> ConfigT:
        raise NotImplementedError(f"{type(self).__name__} needs a _to_config method to be dumped.")

    def dump_component(self) -> ComponentModel:
        cls = type(self)
        provider = self.component_provider_override or f"{cls.__module__}.{cls.__qualname__}"
        if "<locals>" in provider:
            raise TypeError(f"{provider} could not be loaded again. Define the class at the top of its module.")
        return ComponentModel(
            provider=provider,
            component_type=self.component_type,
            version=self.component_version,
            component_version=self.component_version,
            description=self.component_description or (cls.__doc__ and cls.__doc__.strip().partition("\n\n")[0]),
            label=self.component_label or cls.__name__,
            config=self._to_config().model_dump(exclude_none=True),
        )


class ComponentFromConfig(Generic[ConfigT]):
    @classmethod
    def _from_config(cls, config: ConfigT) -> Self:
        raise NotImplementedError(f"{cls.__name__} needs a _from_config method to be loaded.")

    @classmethod
    def _from_config_past_version(cls, config: dict[str, Any], version: int) -> Self:
        raise NotImplementedError(f"{cls.__name__} needs a _from_config_past_version method to load version {version}.")


class ComponentSchemaType(Generic[ConfigT]):
    component_config_schema: type[ConfigT]


class ComponentLoader:
    @classmethod
    def load_component(cls, model: ComponentModel | dict[str, Any], expected: type[Any] | None = None) -> Any:
        model = ComponentModel.model_validate(model)
        module, _, name = _SHORT_NAMES.get(model.provider, model.provider).rpartition(".")
        if not module:
            raise ValueError(f'The provider "{model.provider}" needs its module, as in "shapes.Square".')
        is_ours = module.partition(".")[0] in ("autogen_core", "autogen_ext")
        provider = getattr(import_module(f"folkmoot.compat.{module}" if is_ours else module), name)
        if not is_component_class(provider):
            raise TypeError(f"{model.provider} must derive from both ComponentBase and Component to be loaded.")
        if (version := model.component_version or provider.component_version) < provider.component_version:
            loaded = provider._from_config_past_version(model.config, version)
        else:
            loaded = provider._from_config(provider.component_config_schema.model_validate(model.config))
        if not isinstance(loaded, expected := expected or cls):
            raise TypeError(f"{model.provider} is not a {expected.__name__}.")
        return loaded


class ComponentBase(ComponentToConfig[ConfigT], ComponentLoader):
    """The base of a kind of component, which sets `component_type`."""


class Component(ComponentFromConfig[ConfigT], ComponentSchemaType[ConfigT]):
    """One component of a kind. It sets `component_config_schema`, and has `_to_config` and `_from_config`."""


def is_component_class(cls: object) -> bool:
    parts = (ComponentFromConfig, ComponentToConfig, ComponentSchemaType, ComponentLoader)
    return isinstance(cls, type) and all(issubclass(cls, part) for part in parts)


def is_component_instance(cls: object) -> bool:
    return is_component_class(type(cls))
