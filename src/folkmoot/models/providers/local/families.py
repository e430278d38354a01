"""The models whose published weights we convert, and what differs between them."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Family:
    """Models that share a network, a tokenizer and a prompt format."""

    example: str
    repos: str  # a pattern for their names on Hugging Face
    architecture: str  # as both config.json's model_type and llama.cpp spell it
    pre_tokenizer: str
    quantisation: str
    template: str  # ours, since each family's own loses tools or tool calls without a word
    temperature: float  # unless a model is given another

    def chat_template(self) -> str:
        """The Jinja source that turns messages and tools into a prompt."""
        return Path(__file__).with_name(self.template).read_text("utf-8")


FAMILIES = (
    Family(
        example="HuggingFaceTB/SmolLM2-360M-Instruct",
        repos=r"HuggingFaceTB/SmolLM2-[\w.]+-Instruct",
        architecture="llama",
        pre_tokenizer="smollm",
        quantisation="Q8_0",  # models this small don't survive four bits
        template="chatml.jinja",
        temperature=0.8,
    ),
    Family(
        example="ibm-granite/granite-3.3-2b-instruct",
        repos=r"ibm-granite/granite-3\.3-\d+b-instruct",
        architecture="granite",
        pre_tokenizer="refact",
        quantisation="Q4_0",  # llama.cpp has fast kernels for it on both x86 and ARM
        template="granite.jinja",
        temperature=0.2,  # at llama.cpp's usual 0.8, it drops facts and talks of tools that it should call
    ),
)


def family_of(repo: str) -> Family | None:
    """The family of a repository on Hugging Face, if we can convert its weights."""
    return next((family for family in FAMILIES if re.fullmatch(family.repos, repo, re.IGNORECASE)), None)
