"""Takes the manual's pictures of the viewer, from scripted models: python -m tests.viewer.pictures

They are set in Inter if that font is installed.
"""

import asyncio
import tempfile
from pathlib import Path

from folkmoot import Agent, Budget, Chat, stop, tool
from folkmoot.server import create_app
from folkmoot.testing import ScriptedModel, call
from tests.server.serving import hosted
from tests.viewer import kettles
from tests.viewer.browsing import chromium, press, visit

FOLDER = Path(__file__).parents[2] / "docs" / "images"
WINDOW = {"width": 1360, "height": 900}

_FIRST = "The Brook's seal fails in **6%** of kettles. Recall all 4,200, at $49 each."
_SECOND = """Post a new seal to every owner, and refund only kettles that already leak:

| Plan | Kettles | Cost |
|---|---|---|
| Recall all | 4,200 | $205,800 |
| New seals, and refunds for leaks | 4,200 and 252 | **$24,948** |

VOTE: propose"""


@tool
def count_returns(product: str) -> str:
    """How many of a product have been sold, and how many came back."""
    return "4,200 sold. 252 returned, all with a leaking seal."


def recall_meeting():
    def member(name, size, *replies, **settings):
        price = {"large": (5, 25), "small": (1, 4)}[size]
        return Agent(name, ScriptedModel(replies, name=size, price=price), **settings)

    lookup = call("count_returns", product="Brook 1.7 l")
    members = [
        member("engineer", "large", lookup, _FIRST, _SECOND, tools=[count_returns]),
        member("finance", "small", "That is $205,800, and a seal costs $3 to post.\nVOTE: object", "VOTE: agree"),
        member("safety", "large", "A leak can reach the base, so every owner must hear.\nVOTE: agree", "VOTE: agree"),
    ]
    return Chat(members, name="recall", until=stop.consensus(), max_rounds=3)


async def fill(store):
    await kettles.work_a_month(store)
    budget = Budget(usd=0.5, requests=20)
    await recall_meeting().run(
        "What should we do about the leaking kettles?", store=store, run_id="seals", budget=budget
    )


def take_pictures(page, client):
    def save(name, once_shown):
        page.locator(once_shown).first.wait_for()
        page.locator(".badge:not(:empty)").wait_for()
        page.mouse.move(0, 0)
        page.evaluate("document.activeElement.blur()")
        page.screenshot(path=FOLDER / f"{name}.png")

    visit(page, client, "runs/seals")
    page.locator("#run-list a").first.wait_for()
    save("viewer", ".discussion")
    visit(page, client, "conversations/leak")
    page.locator("#conversation-list a").first.wait_for()
    save("viewer-conversation", ".question")
    visit(page, client, "spend")
    save("viewer-spend", "main table")
    page.set_viewport_size({"width": 960, "height": 880})
    visit(page, client, "waiting")
    press(page, "Edit arguments")
    save("viewer-waiting", ".argument-form")


def main():
    with tempfile.TemporaryDirectory() as folder:
        store = str(Path(folder, "runs.db"))
        asyncio.run(fill(store))
        with hosted(create_app([kettles.support()], store=store)) as client, chromium() as browser:
            take_pictures(browser.new_page(viewport=WINDOW, reduced_motion="reduce"), client)


if __name__ == "__main__":
    main()
