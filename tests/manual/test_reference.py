"""The site's API reference has all that is public."""

import re

from tests.manual.pages import ROOT
from tests.project.test_surface import exported


def test_the_reference_has_an_entry_for_everything_that_is_exported():
    entries = re.findall(r"^\.\. (?:auto\w+|data):: (\S+)", (ROOT / "docs/reference.rst").read_text(), re.MULTILINE)
    documented = {entry if entry.startswith("folkmoot.") else f"folkmoot.{entry}" for entry in entries}

    missing = [
        name for module, name, _ in exported() if not {module, f"{module}.{name}", f"folkmoot.{name}"} & documented
    ]

    assert missing == []
