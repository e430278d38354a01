from typing import Any

from folkmoot.compat.autogen.code_utils import UNKNOWN, extract_code, infer_lang
from folkmoot.compat.autogen.coding.base import CodeBlock


class MarkdownCodeExtractor:
    def extract_code_blocks(self, message: str | list[dict[str, Any]] | None) -> list[CodeBlock]:
        """The fenced blocks. One with no language gets a guess, or "" if there is none to make."""
        found = [
            (language or infer_lang(code), code) for language, code in extract_code(message) if language != UNKNOWN
        ]
        return [CodeBlock(code=code, language="" if language == UNKNOWN else language) for language, code in found]
