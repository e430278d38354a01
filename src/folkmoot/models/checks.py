"""What is checked of a model before anything is spent on it."""

from __future__ import annotations

from collections.abc import Iterator

from folkmoot.errors import ConfigError
from folkmoot.models.base import Model, has_own_complete
from folkmoot.models.settings import is_placeholder

_NEEDS = {"function_calling": "has tools", "vision": "was given an image", "documents": "was given a PDF"}


def with_fallbacks(model: Model) -> Iterator[Model]:
    """`model` and those behind it, in the order that they are tried."""
    yield model
    for fallback in model.fallback:
        yield from with_fallbacks(fallback)


def check_model(model: Model, *, needs_price: bool) -> list[str | None]:
    """Refuse a model that lacks its key, its extra or a needed price. Return the secrets to keep out of errors."""
    secrets: list[str | None] = []
    for one in with_fallbacks(model):
        secrets += [secret for secret in (one.api_key, *one.adapter.secrets) if secret and not is_placeholder(secret)]
        if needs_price and one.price_at(0) is None:
            raise ConfigError(
                f'A dollar limit needs a price, and none is known for "{one.name}". '
                "Check its name, limit tokens instead, or give it a price in dollars per million tokens: "
                "price=(input, output), or in a team file price: {input: ..., output: ...}."
            )
    return secrets


def require(agent: str, model: Model, capability: str) -> None:
    """Refuse to go on unless `model` and all its fallbacks have `capability`."""
    for one in with_fallbacks(model):
        if not one.can(capability):
            raise ConfigError(
                f'"{agent}" {_NEEDS[capability]}, but its model "{one.name}" lacks the {capability} capability. '
                f'Choose another model or, if this one has it, set capabilities={{"{capability}": True}}.'
            )


async def prepare(model: Model) -> None:
    """Do the model's slow, free set-up, such as a download, before a call's time-out starts."""
    if not has_own_complete(model):
        await model.adapter.prepare()
