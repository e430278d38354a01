"""Tables, verdicts and the chart, as they appear in docs/benchmarks.md."""

import os
import platform
import re
from datetime import date
from html import escape
from pathlib import Path

import psutil


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def at_most(measure, value, limit, unit="×"):
    return [measure, f"at most {limit:g}{unit}", _figure(value, unit), "met" if value <= limit else "**missed**"]


def at_least(measure, value, limit, unit="×"):
    return [measure, f"at least {limit:g}{unit}", _figure(value, unit), "met" if value >= limit else "**missed**"]


def _figure(value, unit):
    return f"{round(value, 2):g}{unit}"


def targets(*rows):
    """A table of `at_most` and `at_least` rows."""
    return table(["Measure", "Target", "Measured", "Verdict"], rows)


def conditions(repeats):
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{date.today():%B %Y}, Python {platform.python_version()}, {platform.system()} on {os.cpu_count()} cores of "
        f"{named[1] if named else platform.machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"load average {os.getloadavg()[0]:.1f}, repeats: {repeats}."
    )


def bar_chart(panels):
    """An SVG of `{title: {label: value}}`, on one scale, with folkmoot's bars picked out."""
    longest = max(value for bars in panels.values() for value in bars.values())
    shapes, y = [], 8
    for title, bars in panels.items():
        y += 26
        shapes.append(f'<text x="16" y="{y}" font-weight="600">{escape(title)}</text>')
        for label, value in sorted(bars.items(), key=lambda bar: bar[1]):
            y += 24
            width = 420 * value / longest
            colour = "#1a7f64" if label.startswith("folkmoot") else "#afb8c1"
            shapes += [
                f'<text x="220" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="230" y="{y - 13}" width="{width:.1f}" height="17" rx="2" fill="{colour}"/>',
                f'<text x="{236 + width:.1f}" y="{y}">{value:.2f}</text>',
            ]
        y += 12
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y + 8}" viewBox="0 0 720 {y + 8}" '
            'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
