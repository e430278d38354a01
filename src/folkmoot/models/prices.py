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
    from genai_prices.types import ModelInfo

# Rates for parts of an ordinary call that a `Price` can't tell apart.
_SURCHARGES = ("output_reasoning_mtok", "output_citation_mtok", "input_image_mtok")
_TOKEN_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# Settings that change the bill in a way that the list doesn't give.
_UNLISTED = ("inference_geo", "web_search_options", "plugins")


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
    from genai_prices.types import TieredPrices

    tier = _tier(info, settings) if settings else {}
    if tier is None:
        return None
    listed = {key: value for key, value in vars(info.get_prices(datetime.now(UTC), tier)).items() if value is not None}

    def rate(key: str) -> float | None:
        value = listed.get(key)
        if isinstance(value, TieredPrices):
            value = next((step.price for step in reversed(value.tiers) if input_tokens > step.start), value.base)
        return None if value is None else float(value)

    if any(map(listed.get, _SURCHARGES)) or (listed and not any(key in listed for key in _TOKEN_RATES)):
        return None
    fresh, output, cached, written = map(rate, _TOKEN_RATES)
    return Price(fresh or 0, output or 0, cached, written, (rate("requests_kcount") or 0) / 1000)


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
