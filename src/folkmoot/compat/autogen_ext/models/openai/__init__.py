"""`autogen_ext.models.openai`: a Chat Completions client whose every call goes through the run's gate."""

from folkmoot.compat.aliases import missing_names

from ._openai_client import OpenAIChatCompletionClient

__all__ = ["OpenAIChatCompletionClient"]

__getattr__ = missing_names(__name__)
