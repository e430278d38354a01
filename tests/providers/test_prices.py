import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from folkmoot.models import Model, Price, Tokens, prices


def their_price(seller, info, tokens, when, context=None):
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
        output_reasoning_tokens=tokens.reasoning,
    )
    return float(info.calc_price(usage, seller, genai_request_timestamp=when, price_context=context).total_price)


@pytest.mark.parametrize("hour", [2, 17])  # some sellers have off-peak hours
def test_our_price_is_that_of_genai_prices_for_every_listed_model(monkeypatch, hour):
    when, rng = datetime.now(UTC).replace(hour=hour), random.Random(hour)
    monkeypatch.setattr(prices, "datetime", type("Clock", (), {"now": staticmethod(lambda zone: when)}))
    listed = [(seller, info) for seller in get_snapshot().providers for info in seller.models]
    unpriced = set()

    for seller, info in listed:
        tiers = [one.when for one in info.price_variants or () if one.when.keys() <= {"service_tier", "speed"}]
        for tier in [{}, *(tier for tier in tiers if "default" not in tier.values())]:
            size = rng.choice([rng.randrange(1, 5000), 200_000, 200_001, 272_001, rng.randrange(10**6)])
            cached, output = rng.randint(0, size), rng.randrange(50_000)
            tokens = Tokens(size, output, cached, rng.randint(0, size - cached), rng.randint(0, output))
            if (price := prices.list_price(info, size, tier)) is None:
                unpriced.add(info.id)
                continue
            assert price.of(tokens) == pytest.approx(their_price(seller, info, tokens, when, tier), abs=1e-11), info.id
            assert price.at_most(size, output) >= price.of(tokens) - 1e-11

    assert len(unpriced) < len(listed) / 20  # audio, images and documents, which are billed in other units
    assert "whisper-1" in unpriced


def price_of(name, **settings):
    return Model(name, api_key="k", **settings).price_at(1000)


@pytest.mark.parametrize(
    ("name", "base_url", "seller", "listed_as"),
    [
        ("openai:gpt-4o-mini-2024-07-18", None, "openai", "gpt-4o-mini"),
        ("openai:claude-haiku-4-5", "http://proxy/v1", "anthropic", "claude-haiku-4-5"),
        ("openai:llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", "groq", "llama-3.3-70b-versatile"),
        ("google:models/gemini-2.5-flash", None, "google", "gemini-2.5-flash"),
        ("openrouter:openai/gpt-4o-mini", None, "openrouter", "openai/gpt-4o-mini"),
    ],
)
def test_a_model_is_priced_by_its_name_and_its_seller(name, base_url, seller, listed_as):
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=1000, output_tokens=50), listed_as, provider_id=seller
    )

    assert price_of(name, base_url=base_url).of(Tokens(1000, 50)) == pytest.approx(float(theirs.total_price))


def test_a_dearer_service_tier_is_priced_as_such():
    assert price_of("openai:gpt-5", extra_body={"service_tier": "priority"}).output > price_of("openai:gpt-5").output


@pytest.mark.parametrize(
    "extra",
    [{"service_tier": "platinum"}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, {"inference_geo": "us"}],
)
def test_a_setting_with_no_listed_price_makes_the_price_unknown_until_one_is_given(extra):
    assert price_of("anthropic:claude-haiku-4-5", extra_body=extra) is None
    assert price_of("anthropic:claude-haiku-4-5", extra_body=extra, price=(2, 10)) == Price(2, 10)


def test_ollama_is_free_at_home_and_unknown_in_the_cloud():
    assert price_of("ollama:deepseek-r1") == Price(0, 0)
    assert price_of("ollama:gpt-oss:120b-cloud") is None
    assert price_of("vllm:a-model-of-my-own") is None


def test_a_model_that_is_billed_for_its_searches_has_no_price():
    assert price_of("openai:gpt-4o-mini-search-preview") is None
    assert price_of("openai:gpt-5-search-api") is None


def test_a_cache_setting_of_the_wrong_shape_is_left_for_the_provider_to_judge():
    assert price_of("openai:gpt-4o-mini", extra_body={"cache_control": True}) == price_of("openai:gpt-4o-mini")
