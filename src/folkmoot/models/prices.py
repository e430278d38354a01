"""List prices and context windows, from the data that ships with genai-prices."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from folkmoot.models.facts import own_name
from folkmoot.models.loading import collector_paused
from folkmoot.usage import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Rates for parts of an ordinary call that a `Price` can't tell apart.
_SURCHARGES = ("output_reasoning_mtok", "output_citation_mtok", "input_image_mtok")
_TOKEN_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# Settings that change the bill in a way that the list doesn't give.
_UNLISTED = ("inference_geo", "web_search_options", "plugins")

_Brackets = list[tuple[int, Price]]  # each price is for prompts of more than so many tokens, the largest first
_known_brackets: dict[int, tuple[ModelPrice, _Brackets]] = {}  # by the id of the rates, which can't be hashed


@cache
def listing(name: str, provider: str | None = None, url: str | None = None) -> ModelInfo | None:
    """The entry for a model's name: that of whoever runs `url`, else the provider's, else the model's maker's."""
    with collector_paused():
        from genai_prices.data_snapshot import get_snapshot

        snapshot = get_snapshot()
    for provider_id, api_url in [(None, url)] * bool(url) + [(provider, None), (None, None)]:
        with suppress(LookupError):
            return snapshot.find_provider_model(name, None, provider_id, api_url)[1]
    return None


def listed_window(name: str, provider: str | None, url: str | None) -> int | None:
    """The seller's window for a model or, where a cloud's entry gives none, its maker's."""
    for info in (listing(name, provider, url), listing(own_name(name))):
        if info and info.context_window:
            return info.context_window
    return None


def list_price(info: ModelInfo, input_tokens: int, settings: Mapping[str, Any] | None = None) -> Price | None:
    """Today's rates for a prompt of this size, or None where they would leave out part of the bill.

    `settings` is the request's extra body. The library's own sum is too slow to run twice in every call.
    """
    tier = _tier(info, settings) if settings else {}
    if tier is None:
        return None
    rates = info.get_prices(datetime.now(UTC), tier)
    brackets = _brackets(rates) if tier else _usual_brackets(rates)
    return next((price for above, price in brackets if input_tokens > above), None)


def _usual_brackets(rates: ModelPrice) -> _Brackets:
    """With no tier, `rates` is one of the list's own objects, so there are only so many."""
    if id(rates) not in _known_brackets:
        _known_brackets[id(rates)] = rates, _brackets(rates)
    return _known_brackets[id(rates)][1]


def _brackets(rates: ModelPrice) -> _Brackets:
    from genai_prices.types import TieredPrices

    listed = {key: value for key, value in vars(rates).items() if value is not None}
    if any(map(listed.get, _SURCHARGES)) or (listed and not any(key in listed for key in _TOKEN_RATES)):
        return []

    def rate(key: str, above: int) -> float | None:
        value = listed.get(key)
        if isinstance(value, TieredPrices):
            value = next((step.price for step in reversed(value.tiers) if above >= step.start), value.base)
        return None if value is None else float(value)

    def price(above: int) -> Price:
        fresh, output, cached, written = (rate(key, above) for key in _TOKEN_RATES)
        return Price(fresh or 0, output or 0, cached, written, (rate("requests_kcount", above) or 0) / 1000)

    starts = {step.start for value in listed.values() if isinstance(value, TieredPrices) for step in value.tiers}
    return [(above, price(above)) for above in sorted({-1, *starts}, reverse=True)]


def _tier(info: ModelInfo, settings: Mapping[str, Any]) -> dict[str, str] | None:
    """The price variant that `settings` ask for, or None if they ask for something with no listed price."""
    caches = (settings.get(key) for key in ("cache_control", "prompt_cache_options"))
    is_long_lived = any(isinstance(one, Mapping) and one.get("ttl") not in (None, "5m", "30m") for one in caches)
    if is_long_lived or any(settings.get(key) is not None for key in _UNLISTED):
        return None
    asked = {
        "service_tier": settings.get("service_tier") or settings.get("serviceTier"),
        "speed": settings.get("speed"),
    }
    usual = (None, "auto", "default", "standard", "standard_only")
    tier = {key: str(value).lower() for key, value in asked.items() if value not in usual}
    return tier if not tier or any(variant.when == tier for variant in info.price_variants or ()) else None
