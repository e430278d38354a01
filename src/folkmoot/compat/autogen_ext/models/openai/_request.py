"""The arguments of `create`, checked against `model_info` and put in the terms of Chat Completions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from folkmoot.compat.aliases import unsupported
from folkmoot.compat.autogen.oai._request import View
from folkmoot.compat.autogen_core import Image
from folkmoot.compat.autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResultMessage,
    LLMMessage,
    ModelInfo,
    SystemMessage,
    UserMessage,
)
from folkmoot.compat.autogen_core.tools import Tool, ToolSchema
from folkmoot.errors import suggest
from folkmoot.models import Item
from folkmoot.models.prompt import Prompt
from folkmoot.models.schemas import openai_format

Json = dict[str, Any]

CREATE_ARGUMENTS = (
    *("extra_body", "frequency_penalty", "logit_bias", "max_completion_tokens", "max_tokens", "metadata", "model", "n"),
    *("parallel_tool_calls", "presence_penalty", "reasoning_effort", "response_format", "seed", "service_tier", "stop"),
    *("store", "stream_options", "temperature", "timeout", "top_p", "user", "verbosity"),
)
_INSTEAD = {
    "http_client": "default_headers, or HTTPS_PROXY and SSL_CERT_FILE in the environment",
    "logprobs": "the OpenAI SDK for that call",
    "n": "one call for each reply",
    "stream": "create_stream",
    "tool_choice": "create(tool_choice=...)",
    "tools": "create(tools=...)",
    "top_logprobs": "the OpenAI SDK for that call",
}


def check_arguments(given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name, value in given.items():
        if name not in known or (name == "n" and value != 1):
            instead = _INSTEAD.get(name, "extra_body to send a field as it is")
            hint = "" if name in _INSTEAD else f" {suggest(name, known)}"
            raise ValueError(unsupported(f"autogen_ext's client argument {name}", instead) + hint)


def _require(info: Mapping[str, Any], ability: str, given: str) -> None:
    if not info.get(ability):
        raise ValueError(
            f"Model does not support {ability.replace('_', ' ')}, and was given {given}. "
            f'Choose another model or, if this one does, set "{ability}" in its model_info.'
        )


def tool_settings(tools: Sequence[Tool | ToolSchema], choice: Tool | str, info: ModelInfo) -> Json:
    schemas = [tool if isinstance(tool, dict) else tool.schema for tool in tools]
    if schemas:
        _require(info, "function_calling", "tools")
    for schema in schemas:
        if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name := schema["name"]):
            raise ValueError(f"Invalid name {name!r}. A tool's name is up to 64 letters, digits, _ and -.")
    if not isinstance(choice, str) and choice.name not in [schema["name"] for schema in schemas]:
        raise ValueError(f'tool_choice is "{choice.name}", which is not among the tools. Add it to them.')
    named = choice if isinstance(choice, str) else {"type": "function", "function": {"name": choice.name}}
    return {"tools": [{"type": "function", "function": schema} for schema in schemas], "tool_choice": named}


def format_settings(json_output: Any, preset: Any, info: ModelInfo) -> tuple[Json, Json | None]:
    """The `response_format` to send, and the schema in it, which is billed as input."""
    wanted = preset if json_output is None else json_output
    if isinstance(wanted, type) and issubclass(wanted, BaseModel):
        _require(info, "structured_output", "an output type")
        schema = wanted.model_json_schema()
        return {"response_format": {"type": "json_schema", "json_schema": openai_format(schema)}}, schema
    if json_output is None:
        return {}, (preset or {}).get("json_schema", {}).get("schema")
    if not isinstance(json_output, bool):
        raise ValueError(f"json_output must be True, False or a Pydantic model, not {json_output!r}.")
    if json_output:
        _require(info, "json_output", "json_output=True")
    return {"response_format": {"type": "json_object"} if json_output else None}, None


def as_prompt(
    messages: Sequence[LLMMessage], config: Mapping[str, Any], info: ModelInfo, signed: Mapping[str, Item]
) -> Prompt:
    """A speaker's name goes before their words, but the first speaker needs none unless the client asks for it."""
    dicts, first = as_dicts(messages), None
    if not config.get("add_name_prefixes"):
        first = next((message.source for message in messages if isinstance(message, UserMessage)), None)
        if not config.get("include_name_in_message", True):
            dicts = [{**message, "name": None} for message in dicts]
    view = View(first, True, signed)
    view.catch_up(dicts)
    if any(part.images for part in view.prompt.parts):
        _require(info, "vision", "an image")
    return view.prompt


def as_dicts(messages: Sequence[LLMMessage]) -> list[Json]:
    return [one for message in messages for one in _dicts(message)]


def _dicts(message: LLMMessage) -> Iterator[Json]:
    match message:
        case SystemMessage():
            yield {"role": "system", "content": message.content}
        case UserMessage(content=str()):
            yield {"role": "user", "name": message.source, "content": message.content}
        case UserMessage():
            parts = [
                part.to_openai_format() if isinstance(part, Image) else {"type": "text", "text": part}
                for part in message.content
            ]
            yield {"role": "user", "name": message.source, "content": parts}
        case AssistantMessage(content=list() as calls):
            wanted = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
            yield {"role": "assistant", "content": message.thought, "tool_calls": wanted}
        case AssistantMessage():
            yield {"role": "assistant", "content": message.content}
        case FunctionExecutionResultMessage():
            for result in message.content:
                yield {"role": "tool", "tool_call_id": result.call_id, "content": result.content}
        case _:
            raise ValueError(f"A message to a model is a SystemMessage, UserMessage or the like, not {message!r}.")
