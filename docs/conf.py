"""Sphinx's settings, for `make docs`.

The pages are written to be read on a git host, so they hold nothing of Sphinx's own. The site's source is the whole
repository, which keeps their relative links as they are, and its navigation is worked out from the README.
"""

import re
import shutil
from typing import Any

from sphinx.application import Sphinx

project = "folkmoot"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/README.md"]
exclude_patterns = [".*", "build"]  # so that they are not even searched
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

myst_heading_anchors = 3
default_role = "literal"  # `name` in a docstring is code, as in Markdown
highlight_language = "text"
smartquotes_action = "D"  # dashes only: a quoted value in a docstring must stay as it is typed

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # most name private aliases. The docstrings say in words what each argument takes
napoleon_use_ivar = True
napoleon_attr_annotations = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "folkmoot"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_show_sphinx = False
copybutton_exclude = ".gp, .go"  # a console's prompts and output

_LINK = re.compile(r"\[([^]]+)\]\(([^)#]+)\.(?:md|rst)\)")


def _menu(row: str, caption: str = "") -> str:
    """A hidden table of contents, with the pages that `row` links to."""
    pages = [f"{title[0].upper()}{title[1:]} <{page}>" for title, page in _LINK.findall(row)]
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""])


def _add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Each row of the README's last table is a section of the menu, and the recipes come under their own list."""
    if page == root_doc:
        rows = [line for line in source[0].partition("\n## Manual\n")[2].splitlines() if _LINK.search(line)]
        source[0] += "".join(_menu(row, caption=row.split("|")[1].strip()) for row in rows)
    elif page == "docs/recipes/README":
        source[0] += _menu("\n".join(line for line in source[0].splitlines() if line.startswith("|")))


def _name_classes(*details: Any) -> tuple[str | None, str | None]:
    """Show a default as it is typed: `output=str`, not `output=<class 'str'>`."""
    *_, signature, returns = details
    return signature and re.sub(r"<class '(\w+)'>", r"\1", signature), returns


def _add_front_page(app: Sphinx, error: Exception | None) -> None:
    """A web server looks for index.html."""
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Called by Sphinx."""
    app.connect("source-read", _add_navigation)
    app.connect("autodoc-process-signature", _name_classes)
    app.connect("build-finished", _add_front_page)
