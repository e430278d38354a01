"""What the gate needs to know of a provider."""

from __future__ import annotations

from collections.abc import Mapping

from folkmoot.errors import ConfigError
from folkmoot.models.facts import is_named
from folkmoot.models.prices import list_price, listed_window, listing
from folkmoot.models.settings import Settings
from folkmoot.models.wire import OnText, Reply, Request
from folkmoot.usage import Price

# A provider reads a PDF's page as a picture and as text. This is room for about 2,500 words, or a page of small print.
_PAGE_TEXT_TOKENS = 5000


class NotSet(ConfigError):
    """A key or an address that this machine's environment lacks. The model's settings may be sound."""


class Adapter:
    """One provider's wire format and habits. The defaults suit a provider that we know nothing about.

    A subclass's constructor raises `ConfigError` for a missing key or extra, and opens no connection.
    """

    capabilities: Mapping[str, bool] = {"vision": True, "function_calling": True, "json_output": True}
    seller: str | None = None  # the provider's id in genai-prices
    url: str = ""
    secrets: tuple[str, ...] = ()  # blanked out of every error
    left_out: tuple[str, ...] = ()  # a sentence for each of the user's settings that this model would reject

    reasons = False  # whether part of the output cap goes to thinking
    min_output_tokens = 1  # the smallest cap that the provider takes
    default_output_tokens = 4096  # the cap under a budget; more for a model that reasons

    # The most tokens that the provider adds to the text we send.
    request_overhead = 64
    item_overhead = 16
    tools_overhead = 600
    output_overhead = 0  # for an output schema, beyond its text
    image_tokens = 5000

    def __init__(self, model: Settings, name: str) -> None:
        self.model = model
        self.name = name  # without the provider's prefix
        self.known_as = name  # in the price list and the table of facts
        self._last_tier: Mapping[str, str] = {}

    async def prepare(self) -> None:
        """Do slow, free set-up such as a download. It is awaited before each live call, outside the call's time-out."""

    async def complete(self, request: Request, on_text: OnText | None) -> Reply:
        """Send one request, once."""
        raise NotImplementedError

    async def count_tokens(self, request: Request) -> int | None:
        """The request's input tokens, never too few, or None where the provider can't count them."""
        return None

    def can(self, capability: str) -> bool:
        """Whether the model has a capability, by the user's word or else by ours."""
        return self.model.capabilities.get(capability, self.capabilities.get(capability, False))

    @property
    def page_tokens(self) -> int:
        """The most that one page of a document is taken to cost."""
        return self.image_tokens + _PAGE_TEXT_TOKENS

    @property
    def context_window(self) -> int | None:
        """The model's listed window."""
        return listed_window(self.known_as, self.seller, self.url)

    def price_at(self, input_tokens: int) -> Price | None:
        """The list price to reserve at. An account can default to a dearer tier, which only its replies show."""
        if is_named(self.known_as, "gpt-.*-search"):  # each call also pays for a search, which the list leaves out
            return None
        asked = self._list_price(input_tokens, {})
        served = self._list_price(input_tokens, self._last_tier) if self._last_tier else None
        return served if asked and served and served.output > asked.output else asked

    def price_of_tier(self, input_tokens: int, tier: Mapping[str, str] | None) -> Price | None:
        """The list price at the tier that a reply names, or None if it names none that is listed."""
        if not tier or self.price_at(input_tokens) is None:
            return None
        self._last_tier = tier
        return self._list_price(input_tokens, tier)

    def _list_price(self, input_tokens: int, tier: Mapping[str, str]) -> Price | None:
        info = listing(self.known_as, self.seller, self.url)
        return list_price(info, input_tokens, {**self.model.extra_body, **tier}) if info else None
