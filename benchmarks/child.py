"""The far side of `harness.measure`. It runs in the peers' environments, so it needs only the standard library."""

import asyncio
import importlib
import inspect
import json
import re
import resource
import sys
from contextlib import redirect_stdout
from pathlib import Path


def peak_mb():
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux `ru_maxrss` starts at the parent's size.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


if __name__ == "__main__":
    module, _, function = sys.argv[1].partition(":")
    with redirect_stdout(sys.stderr):
        figures = getattr(importlib.import_module(f"benchmarks.{module}"), function)(**json.loads(sys.argv[2]))
        if inspect.iscoroutine(figures):
            figures = asyncio.run(figures)
    print(json.dumps({"peak_mb": peak_mb(), **figures}))
