"""The server and the viewer.

`folkmoot serve` holds 200 chats of 10 turns on SQLite, all live at once and each with a listener. A scripted model in
the server takes 200 ms to answer. What each listener got is compared with the journal, and delay is from an event's
being recorded to its arrival.

Opening is timed in a Chromium tab that is already open, from navigation until it has drawn the latest turn, or the
first 50 runs. The server has not read that run before. It decodes the whole journal to show any of it, so its own part
grows with the run.
"""

import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import aiohttp
from playwright.sync_api import sync_playwright

from benchmarks.harness import ROOT, alternate, scratch
from benchmarks.probes import serving
from benchmarks.report import at_least, at_most, table, targets
from folkmoot.run import lease
from folkmoot.store import open_store
from folkmoot.usage import Usage

TURNS, RUNS = (200, 2000), (1000, 10_000)

# Gives the time of the frame after the element appears, and how long the request for it took.
WHEN_DRAWN = """([selector, request]) => new Promise((done, fail) => {
  setTimeout(() => fail(new Error(`No ${selector}, or no request for ${request}, within a minute.`)), 60_000);
  const look = () => requestAnimationFrame(document.querySelector(selector) ? report : look);
  const report = () => done({
    page: performance.now(),
    server: performance.getEntriesByType("resource").find((one) => one.name.includes(request)).duration,
  });
  look();
})"""


@contextmanager
def served(store, *teams):
    command = [sys.executable, "-m", "folkmoot", "serve", *teams, "--store", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


async def listen(session, run_id, delays):
    async with session.post("api/runs", json={"task": "Discuss.", "run_id": run_id}) as response:
        response.raise_for_status()
    heard = []
    async with session.get(f"api/runs/{run_id}/events") as response:
        async for line in response.content:
            if line.startswith(b"data: ") and "seq" in (event := json.loads(line[6:])):
                heard.append((event["seq"], event["kind"], event["step"]))
                delays.append(time.time() - event["at"])
    return heard


async def crowd(url, store):
    ids, delays = [f"run-{number}" for number in range(serving.LIVE_RUNS)], []
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as session:
        heard = await asyncio.gather(*(listen(session, run_id, delays) for run_id in ids))
    whole = events = 0
    async with open_store(store) as opened:
        for run_id, own in zip(ids, heard, strict=True):
            info = await opened.find(run_id)
            stored = [row[:3] for row in await opened.read(info)]
            whole += own == stored and info.status == "max_turns"
            events += len(stored)
    percentiles = statistics.quantiles(delays, n=100)
    return {"whole": whole, "events": events, "heard": len(delays), "median": percentiles[49], "p99": percentiles[98]}


def live_trial():
    with scratch() as store, served(store, f"{ROOT}/benchmarks/probes/serving.py:live") as url:
        return asyncio.run(crowd(url, store))


async def fill(store, runs):
    async with open_store(store) as opened:
        for number in range(runs):
            run = await lease.create(opened, f"run-{number}", "chat", f"Discuss item {number} of the agenda.")
            await opened.update(run, "done", Usage(5, 4000, 0.002), 0)


def opened(page, addresses, selector, request):
    """The address has a query of its own, or the browser would not load the page afresh."""
    page.goto(next(addresses).replace("/#", f"/?{time.time()}#"), wait_until="commit")
    return page.evaluate(WHEN_DRAWN, [selector, request])


def opening_times(repeats):
    with scratch() as runs, scratch() as few, scratch() as many:
        for turns in TURNS:
            for copy in range(repeats + 1):
                serving.chat(turns).run_sync("Discuss.", store=runs, run_id=f"{turns}-{copy}")
        for store, count in zip((few, many), RUNS, strict=True):
            asyncio.run(fill(store, count))
        with served(runs) as url, served(few) as few_url, served(many) as many_url, sync_playwright() as playwright:
            chromium = shutil.which("chromium") or sys.exit("This needs chromium: apt-get install chromium")
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
            page, trials = browser.new_page(), {}
            for turns in TURNS:
                addresses = iter([f"{url}#/runs/{turns}-{copy}" for copy in range(repeats + 1)])
                trials[f"A run of {turns:,} turns"] = partial(
                    opened, page, addresses, f"[data-fork='{turns}']", "viewer/run?"
                )
            for address, count in zip((few_url, many_url), RUNS, strict=True):
                addresses = iter([f"{address}#/"] * (repeats + 1))
                trials[f"A list of {count:,} runs"] = partial(
                    opened, page, addresses, "#run-list li:nth-child(50)", "viewer/runs"
                )
            alternate(trials, 1)  # so that no trial pays for the server's first imports
            return alternate(trials, repeats)


def run(repeats):
    crowds = [live_trial() for _ in range(min(repeats, 3))]
    worst = min(crowds, key=lambda own: (own["whole"], -own["p99"]))
    times = opening_times(repeats)
    short, long, few, many = (own["page"] for own in times.values())
    delays = [f"{worst[name] * 1000:,.0f}" for name in ("median", "p99")]
    return "\n\n".join(
        [
            table(
                ["Worst trial", "Events stored", "Events received", "Median delay, ms", "99th percentile, ms"],
                [[f"{serving.LIVE_RUNS} live runs", f"{worst['events']:,}", f"{worst['heard']:,}", *delays]],
            ),
            table(
                ["Opening", "Until drawn, ms", "Of which the request, ms"],
                [[name, f"{own['page']:,.0f}", f"{own['server']:,.0f}"] for name, own in times.items()],
            ),
            targets(
                at_least("Listeners with every event, once and in order", worst["whole"], serving.LIVE_RUNS, unit=""),
                at_most("Opening 2,000 turns, against 200", long / short, 3),
                at_most("Opening 10,000 runs, against 1,000", many / few, 3),
            ),
        ]
    )
