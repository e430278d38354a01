"""Runs a scenario under random budgets against a provider that keeps its own bill, and checks that bill.

A scenario is as in `crashes`: `async def scenario(world, **options)`.
"""

import asyncio
import random
from contextlib import suppress
from dataclasses import replace

from folkmoot import Budget, BudgetExceeded, InputNeeded, ModelError, Price
from folkmoot.models import Reply, Tokens
from folkmoot.testing import ScriptedModel
from tests.durability.crashes import World

PRICE = Price(input=3, output=15)


class Provider(World):
    """Counts a token for each byte, the most that any tokenizer does. It is slow and fails at random."""

    def __init__(self, rng, failure_rate=0.0):
        super().__init__()
        self.rng, self.failure_rate = rng, failure_rate
        self.tokens, self.usd = 0, 0.0

    def model(self, answer, **settings):
        return _Metered(self, answer if callable(answer) else lambda _: answer, **{"price": PRICE, **settings})

    def bill(self, tokens):
        self.tokens += tokens.input + tokens.output
        self.usd += PRICE.of(tokens)


class _Metered(ScriptedModel):
    def __init__(self, provider, answer, **settings):
        super().__init__(answer, **settings)
        self.provider = provider

    async def complete(self, request, on_text=None):
        provider, rng = self.provider, self.provider.rng
        provider.requests += 1
        for _ in range(rng.randrange(6)):
            await asyncio.sleep(0)
        fault = rng.choice(["rejected", "lost", "no usage"]) if rng.random() < provider.failure_rate else None
        if fault == "rejected":
            raise ModelError("Busy.", "rate-limit", retry=True, retry_after=1e-6)
        reply = await super().complete(replace(request, max_output_tokens=None))
        texts = [request.instructions, *(item.text for item in request.items), *(t.description for t in request.tools)]
        texts += [call.arguments for item in request.items for call in item.tool_calls]
        written = len((reply.text + "".join(call.arguments for call in reply.tool_calls)).encode())
        tokens = Tokens(len("".join(texts).encode()) + 8 * len(request.items), written)
        if written > (cap := request.max_output_tokens or written):
            reply, tokens = Reply(reply.text[: cap // 4], finish="length"), tokens._replace(output=cap)
        provider.bill(tokens)
        if fault == "lost":
            raise ModelError("The stream broke.", "connection", retry=True, retry_after=1e-6, billed=True)
        return replace(reply, tokens=None if fault else tokens)


async def stays_in_budget(scenario, *, seeds=30, failure_rate=0.15):
    """Draw limits up to what the scenario needs. No draw may be passed, and some must stop the run."""
    needs = Provider(random.Random(0))
    with suppress(InputNeeded):
        await scenario(needs)
    stopped = 0
    for seed in range(seeds):
        rng = random.Random(seed)
        limits = {
            "requests": rng.randint(0, needs.requests + 2),
            "tokens": rng.randint(0, needs.tokens * 2),
            "usd": rng.uniform(0, needs.usd * 2),
        }
        budget = Budget(**dict(rng.sample(sorted(limits.items()), rng.randint(1, 3))))
        provider = Provider(rng, failure_rate)
        try:
            usage = (await scenario(provider, budget=budget)).usage
        except (BudgetExceeded, ModelError, InputNeeded) as error:
            usage = error.result.usage
            stopped += isinstance(error, BudgetExceeded)
        for name, limit in budget.limits().items():
            assert getattr(provider, name) - 1e-9 <= getattr(usage, name) <= limit + 1e-9, f"{seed=} {budget}"
        assert provider.requests == usage.requests, f"{seed=}"
    assert stopped
