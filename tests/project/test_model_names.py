"""The models that we recommend exist, have a price, and have no announced end.

This fails when a newer SDK or price list retires one. Then name its successor everywhere.
"""

import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from anthropic.types import Model as ClaudeModel
from openai.types.shared import chat_model

from folkmoot.models.prices import listing

ROOT = Path(__file__).parents[2]
READ_BY_USERS = ["README.md", "docs/**/*.md", "examples/**/*.py", "examples/**/*.yaml", "src/folkmoot/**/*.py"]
# A name as a user would copy it: after a provider's prefix, or as the `model` of an AutoGen program.
NAMED = re.compile(r"""(?:\b[a-z-]+:|\bmodel"?(?:=|: )")((?:gpt-|o\d|claude-|gemini-)[\w.-]*\w)""")


def named_models():
    files = [path for pattern in READ_BY_USERS for path in ROOT.glob(pattern)]
    return sorted({name for path in files for name in NAMED.findall(path.read_text("utf-8"))})


def ending_at_openai():
    """The SDK lists them only in the text that follows its type."""
    _, heading, notes = inspect.getsource(chat_model).partition("Deprecated values:")
    assert heading, "The SDK now announces shutdowns in some other way."
    return set(re.findall(r'"([\w.-]+)"', notes))


def test_the_check_sees_our_names_and_the_announcements():
    assert "gpt-6-luna" in named_models()
    assert "gpt-4o-mini" in ending_at_openai()


@pytest.mark.parametrize("name", named_models())
def test_a_model_that_we_name_is_current_and_priced(name):
    listed = listing(name)
    assert listed is not None and not listed.deprecated
    if name.startswith("claude-"):
        assert name in get_args(get_args(ClaudeModel)[0]) and name not in DEPRECATED_MODELS
    elif not name.startswith("gemini-"):  # Google's SDK lists no models
        assert name in get_args(chat_model.ChatModel) and name not in ending_at_openai()
