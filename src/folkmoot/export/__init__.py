"""A run's journal in forms for people to read. The viewer shows the same HTML, piece by piece."""

from folkmoot.export.markdown import as_markdown
from folkmoot.export.page import as_html

__all__ = ["as_html", "as_markdown"]
