"""A reply costs what it says."""

import random

import pytest

from folkmoot import Agent, Budget, BudgetExceeded, Price
from folkmoot.models import Item, Request, Tokens
from tests.providers.strict import chat
from tests.providers.strict.server import Raw

HELLO = Request("Be brief.", [Item("user", "Hello")])


def completion(usage=(), **fields):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, **dict(usage)}
    return Raw([{"choices": [{"message": {"content": "Fine."}, "finish_reason": "stop"}], "usage": usage, **fields}])


async def test_a_reply_is_priced_at_the_tier_that_served_it_and_the_next_is_reserved_so(start):
    tiers = ["priority", "default", "unheard-of"]
    model = start(chat.Chat, [completion(service_tier=tier) for tier in tiers]).model()
    usual = model.price_at(100).of(Tokens(100, 10))

    dear = (await Agent("a", model).run("Go.")).usage.usd
    reserved = model.price_at(100).of(Tokens(100, 10))
    rest = [(await Agent("a", model).run("Go.")).usage.usd for _ in tiers[1:]]

    assert (dear, reserved, rest) == (pytest.approx(2 * usual), dear, [usual, usual])


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.24}}, 0.25),
        ({"cost": {"total_cost": 0.25}}, 0.25),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": -1}, 0.00012),
        ({"cost": "a lot"}, 0.00012),
    ],
)
async def test_a_reply_costs_what_it_says(start, usage, usd):
    model = start(chat.OpenRouter, [completion(usage)]).model(price=(1, 2))

    assert (await Agent("a", model).run("Go.")).usage.usd == pytest.approx(usd)


async def test_a_reply_that_cost_more_than_was_reserved_stops_a_dollar_limit_but_not_a_token_limit(start):
    agent = Agent("a", start(chat.OpenRouter, lambda seen: completion({"cost": 0.9})).model(price=(1, 2)))

    with pytest.raises(BudgetExceeded, match=r"billed \$0\.9.*Model\(price=") as raised:
        await agent.run("Go.", budget=Budget(usd=1))

    assert (raised.value.limit, raised.value.result.usage.usd) == ("usd", 0.9)
    assert (await agent.run("Go.", budget=Budget(tokens=50_000))).output == "Fine."


async def test_tokens_that_are_both_read_from_the_cache_and_written_to_it_are_counted_once(start):
    overlap = {"prompt_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 80}}

    assert (await start(chat.Chat, [completion(overlap)]).model().complete(HELLO)).tokens == Tokens(100, 10, 20, 80)


def test_no_counts_cost_less_than_nothing_or_more_than_was_reserved():
    rng, price = random.Random(5), Price(2, 10, 0.1, 2.5)
    for _ in range(500):
        tokens = Tokens(*(rng.randrange(1000) for _ in range(5)))

        assert 0 <= price.of(tokens) <= price.at_most(tokens.input, tokens.output)
