"""Rewrites the parts of the docs that come from the code: python -m tests.cli.reference"""

import json
from pathlib import Path

import click

from folkmoot.cli import main
from folkmoot.teamfile.schema import TEAM

DOCS = Path(__file__).parents[2] / "docs"
MARK = "<!-- What follows is generated from --help, by: python -m tests.cli.reference -->\n"


def generated():
    """Each file's path, and what it should hold."""
    root = click.Context(main, info_name="folkmoot", terminal_width=100, **main.context_settings)
    parts = [(DOCS / "cli.md").read_text("utf-8").partition(MARK)[0] + MARK, f"```text\n{root.get_help()}\n```\n"]
    for name in main.list_commands(root):
        context = click.Context(main.get_command(root, name), root, name)
        parts.append(f"### folkmoot {name}\n\n```text\n{context.get_help()}\n```\n")
    return {DOCS / "cli.md": "\n".join(parts), DOCS / "team.schema.json": json.dumps(TEAM, indent=2) + "\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
