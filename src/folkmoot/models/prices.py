"""List prices and context windows, from the data that ships with genai-prices."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from folkmoot.usage import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@cache
def listing(name: str, provider: str | None = None) -> ModelInfo | None:
    """The entry for a model's name: the provider's own if it has one, else that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    for provider_id in dict.fromkeys((provider, None)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider_id, None)[1]
    return None


def list_price(info: ModelInfo, input_tokens: int) -> Price | None:
    """Today's rates for a prompt of this size. The library's own sum is too slow to run twice in every call."""
    from genai_prices.types import TieredPrices

    listed = vars(info.get_prices(datetime.now(UTC)))

    def rate(key: str) -> float | None:
        value = listed.get(key)
        if isinstance(value, TieredPrices):
            value = next((tier.price for tier in reversed(value.tiers) if input_tokens > tier.start), value.base)
        return None if value is None else float(value)

    if listed and "input_mtok" not in listed:
        return None  # billed by some other unit
    return Price(
        rate("input_mtok") or 0,
        rate("output_mtok") or 0,
        rate("cache_read_mtok"),
        rate("cache_write_mtok"),
        (rate("requests_kcount") or 0) / 1000,
    )
