"""What the measurements on a real model share: where their runs are kept, and the page that gets their tables."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/real-models.md"
RUNS = ROOT / ".cache"
GRANITE = "local:ibm-granite/granite-3.3-2b-instruct"
PATIENCE = 3600  # seconds for a reply, since a small machine is slow to read a prompt


def folder_of(runs, model_name):
    """Each model's runs are kept apart."""
    return runs / re.sub(r"[^\w.-]+", "-", model_name)


def publish(page, section, model_name, table):
    """Replace this model's table in a section of the page, or else add it above the section's end mark."""
    start, end = f"<!-- {section} {model_name} -->", f"<!-- /{section} {model_name} -->"
    block = f"{start}\n{table}\n{end}"
    text, found = re.subn(f"(?s){re.escape(start)}.*{re.escape(end)}", lambda _: block, page.read_text("utf-8"))
    if not found:
        text = text.replace(f"<!-- /{section} -->", f"{block}\n\n<!-- /{section} -->")
    page.write_text(text, "utf-8")
