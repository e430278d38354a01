"""Driving the viewer as a reader would, and checking how a view looks.

With SCREENSHOTS set to a folder, `check_looks` leaves a picture there of each state that it checks.
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.support.programs import find_program

PATIENCE_MS = int(os.environ.get("PATIENCE_MS", 60_000))
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}

_SPILLING = """() => [...document.querySelectorAll("html, #top, .scroll, .page, dialog")]
    .filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.className || one.localName)"""


@contextmanager
def chromium():
    """A browser that can reach nothing but this machine."""
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=find_program("chromium"), args=flags)


def visit(page, client, address="", *, caller=None):
    """Open `#/address`, as `caller` if the server has callers."""
    if caller:
        page.set_extra_http_headers({"Authorization": f"Bearer {caller}"})
        page.goto("about:blank")
    page.goto(f"{client.url}#/{address}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def tab_to(page, control):
    """Reach `control` by the Tab key alone."""
    control.wait_for()
    for _ in range(60):
        if control.evaluate("one => one === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {control}")


def in_a_thread(work):
    """Run a coroutine. Playwright has this thread's event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, work).result()


def notices(page):
    return page.locator(".notice p")


def serious_faults(page):
    """What axe finds serious or critical in the page as it stands."""
    violations = Axe().run(page).response["violations"]
    return [
        f"{violation['id']} at {node['target']}: {node['failureSummary']}"
        for violation in violations
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def check_looks(page, name):
    """Wide in the light and on a phone in the dark, nothing spills sideways and axe finds no serious fault."""
    for size, viewport, scheme, other in (("phone", PHONE, "dark", "light"), ("wide", WIDE, "light", "dark")):
        page.set_viewport_size(viewport)
        for colours in (other, scheme):
            page.emulate_media(color_scheme=colours)
            screenshot(page, f"{name}-{size}-{colours}")
        faults = [f"{one} spills sideways" for one in page.evaluate(_SPILLING)] + serious_faults(page)
        assert not faults, f"{name}, {size}: {faults}"
