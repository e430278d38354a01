"""An agent's model and functions: declaring tools to the one, and running the other."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from folkmoot.compat import program
from folkmoot.compat.autogen._modes import ASYNC, Mode, twins
from folkmoot.compat.autogen._transcript import show_event
from folkmoot.compat.autogen.agentchat._messaging import Messaging, Verdict
from folkmoot.compat.autogen.agentchat.agent import Agent, Message
from folkmoot.compat.autogen.cache import AbstractCache
from folkmoot.compat.autogen.function_utils import get_function_schema, with_json_interface
from folkmoot.compat.autogen.oai.client import OpenAIWrapper
from folkmoot.loops import gather_all

F = TypeVar("F", bound=Callable[..., Any])


class ToolUse(Messaging):
    DEFAULT_CONFIG: Any = False
    _function_map: dict[str, Callable[..., Any]]
    client_cache: AbstractCache | None = None

    def _set_up_model(self, llm_config: Any) -> None:
        llm_config = self.DEFAULT_CONFIG if llm_config is None else llm_config
        if llm_config is not False and not isinstance(llm_config, Mapping):
            raise AssertionError(f"llm_config is a dict, an LLMConfig or False, not {type(llm_config).__name__}.")
        if llm_config is not False and not (llm_config.get("model") or llm_config.get("config_list")):
            raise ValueError('llm_config needs a "model", or a "config_list" that is not empty. Pass False for none.')
        self.llm_config: Any = _copied(llm_config)
        self.client = OpenAIWrapper(**self.llm_config) if self.llm_config else None

    def update_function_signature(self, func_sig: str | Message, is_remove: bool | None = False) -> None:
        self._update_schemas("functions", func_sig, is_remove, lambda function: function["name"])

    def update_tool_signature(self, tool_sig: str | Message, is_remove: bool | None = False) -> None:
        self._update_schemas("tools", tool_sig, is_remove, lambda tool: tool["function"]["name"])

    def _update_schemas(
        self, key: str, schema: str | Message, remove: bool | None, name_of: Callable[[Message], str]
    ) -> None:
        if not self.llm_config:
            raise AssertionError(f"{self.name} has no llm_config, so there is no model to tell about {key}.")
        if remove and key not in self.llm_config:
            raise AssertionError(f"{self.name} has no {key} to remove.")
        if isinstance(schema, str) and not remove:
            raise ValueError(f'To add to {self.name}\'s {key}, give a schema as a dict, not the name "{schema}".')
        name = schema if isinstance(schema, str) else _legal(name_of(schema))
        kept = [other for other in self.llm_config.pop(key, ()) if name_of(other) != name]
        if declared := kept if remove else [*kept, schema]:
            self.llm_config[key] = declared
        self.client = OpenAIWrapper(**self.llm_config)

    def register_for_llm(
        self, *, name: str | None = None, description: str | None = None, api_style: str = "tool"
    ) -> Callable[[F], F]:
        def declare(function: F) -> F:
            about = _label(function, "_description", description) or inspect.getdoc(function)
            if not about:
                raise ValueError(f"The tool {function.__name__} needs a description or a docstring.")
            schema = get_function_schema(function, name=_name(function, name), description=about)
            if api_style == "tool":
                self.update_tool_signature(schema, is_remove=False)
            elif api_style == "function":
                self.update_function_signature(schema["function"], is_remove=False)
            else:
                raise ValueError(f'api_style is "tool" or "function", not {api_style!r}.')
            return function

        return declare

    def register_for_execution(self, name: str | None = None) -> Callable[[F], F]:
        def register(function: F) -> F:
            self.register_function({_name(function, name): with_json_interface(function)})
            return function

        return register

    @property
    def function_map(self) -> dict[str, Callable[..., Any]]:
        return self._function_map

    def register_function(self, function_map: Mapping[str, Callable[..., Any] | None]) -> None:
        for name, function in function_map.items():
            if function is None:
                self._function_map.pop(name, None)
            else:
                self._function_map[_legal(name)] = function

    def can_execute_function(self, name: str | list[str]) -> bool:
        return all(one in self._function_map for one in ([name] if isinstance(name, str) else name))

    async def _execute_function(self, mode: Mode, func_call: Message, verbose: bool = False) -> tuple[bool, Message]:
        """Whether the call worked, and the message that answers it."""
        name = func_call.get("name", "")
        worked, content = await self._call_from_function_map(mode, name, func_call.get("arguments") or "{}")
        if verbose:
            show_event(f"{name} was given {func_call.get('arguments')} and answered {content}")
        return worked, {"name": name, "role": "function", "content": content}

    execute_function, a_execute_function = twins(_execute_function)

    async def _call_from_function_map(self, mode: Mode, name: str, written: str) -> tuple[bool, str]:
        if name not in self._function_map:
            return False, f"Error: Function {name} not found."
        try:
            arguments = json.loads(written, strict=False)
        except (ValueError, RecursionError) as error:
            return False, f"Error: The arguments are not JSON: {error}"

        async def run() -> tuple[bool, str]:
            show_event(f"EXECUTING FUNCTION {name}...")
            try:
                return True, str(await mode.settle(self._function_map[name](**arguments)))
            except program.STOPS:
                raise
            except Exception as error:
                return False, f"Error: {error}"

        return await program.act(self.name, name, written, run, mode.wait)

    async def _generate_function_call_reply(
        self, mode: Mode, messages: list[Message] | None = None, sender: Agent | None = None, config: Any = None
    ) -> Verdict:
        if call := (self._messages_or_history(messages, sender) or [{}])[-1].get("function_call"):
            return True, (await mode.call(self, "execute_function", call))[1]
        return False, None

    generate_function_call_reply, a_generate_function_call_reply = twins(_generate_function_call_reply)

    async def _generate_tool_calls_reply(
        self, mode: Mode, messages: list[Message] | None = None, sender: Agent | None = None, config: Any = None
    ) -> Verdict:
        if not (calls := (self._messages_or_history(messages, sender) or [{}])[-1].get("tool_calls")):
            return False, None

        async def answer(call: Message) -> Message:
            _, result = await mode.call(self, "execute_function", call.get("function", {}))
            response = {"role": "tool", "content": result.get("content") or ""}
            return {"tool_call_id": call["id"], **response} if call.get("id") is not None else response

        functions = [self._function_map.get(call.get("function", {}).get("name")) for call in calls]
        if mode is ASYNC and any(map(inspect.iscoroutinefunction, functions)):
            responses = await gather_all(map(answer, calls))
        else:
            responses = [await answer(call) for call in calls]
        content = "\n\n".join(str(response["content"]) for response in responses)
        return True, {"role": "tool", "tool_responses": responses, "content": content}

    generate_tool_calls_reply, a_generate_tool_calls_reply = twins(_generate_tool_calls_reply)


@contextmanager
def sharing_cache(agents: Iterable[Agent], cache: AbstractCache | None) -> Iterator[None]:
    """Give these agents a chat's cache for as long as it lasts."""
    earlier = {agent: agent.client_cache for agent in agents if isinstance(agent, ToolUse)}
    for agent in earlier:
        agent.client_cache = cache
    try:
        yield
    finally:
        for agent, own in earlier.items():
            agent.client_cache = own


def _legal(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ValueError(f'"{name}" can\'t name a tool. Use up to 64 letters, digits, "_" and "-".')
    return name


def _name(function: Callable[..., Any], given: str | None) -> str:
    return _label(function, "_name", given) or function.__name__


def _label(function: Callable[..., Any], attribute: str, given: str | None) -> str | None:
    """What one decorator is told stays on the function, for the decorators stacked above it."""
    if given:
        with suppress(AttributeError):  # a bound method takes none
            setattr(function, attribute, given)
    return given or getattr(function, attribute, None)


def _copied(value: Any) -> Any:
    """Agents share an `llm_config`, and each adds its own tools. Objects in it, such as a cache, stay shared."""
    if isinstance(value, dict):
        copy = type(value).__new__(type(value))
        copy.update({key: _copied(part) for key, part in value.items()})
        return copy
    return [_copied(part) for part in value] if isinstance(value, list) else value
