"""Waiting for the signal that tells a host or worker to stop."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Sequence
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def until_signalled(signals: Sequence[signal.Signals], or_done: asyncio.Future[Any]) -> None:
    loop = asyncio.get_running_loop()
    signalled = loop.create_future()
    for one in signals:
        loop.add_signal_handler(one, signalled.cancel)
    try:
        await asyncio.wait([signalled, or_done], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for one in signals:
            loop.remove_signal_handler(one)
