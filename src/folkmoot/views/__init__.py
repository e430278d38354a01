"""A run's journal in forms for people to read. The viewer shows the same HTML, piece by piece."""

from folkmoot.views.markdown import as_markdown
from folkmoot.views.page import as_html

__all__ = ["as_html", "as_markdown"]
