"""The tools of an MCP server, for an agent to call.

A run connects on first need and disconnects as it ends. The tool list is journaled, so a replay needs no server and
still asks its model the same question after the server has changed.
"""

from __future__ import annotations

import asyncio
import base64
import contextvars
import json
import os
import re
import shlex
import shutil
import tempfile
import textwrap
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO
from urllib.parse import unquote, urlsplit

from folkmoot.errors import ConfigError, needs_extra, suggest
from folkmoot.members.arguments import fitted_to_schema
from folkmoot.members.tool import NeedsApproval, Tool, Toolset, ToolsetFailed
from folkmoot.messages import Image
from folkmoot.models.providers.remote import require_package, ssl_context
from folkmoot.models.settings import check_headers, require_type, secrets_in
from folkmoot.prompts import mcp as wording
from folkmoot.run.scope import Scope

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, ContentBlock

MAX_PAGES = 1000

_LAUNCHERS = r"python|(node|npx|bunx?|deno|uvx?|pipx)\b"  # whose first argument names the server


class MCP(Toolset):
    """An MCP server, to put in an agent's `tools`.

    Args:
        command: A program to start and talk to over stdio.
        url: Instead, that of a server that speaks streamable HTTP.
        env: More environment variables for `command`.
        cwd: The folder that `command` runs in.
        headers: Sent with each request to `url`.
        only: The names of the tools to offer. By default, all.
        prefix: Put in front of each tool's name.
        timeout: In seconds, for each request.
        retry_safe: Whether a call that a crash cut off may be made again.
        needs_approval: Whether a person is asked before each call.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]] | str | None = None,
        *,
        url: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        prefix: str = "",
        timeout: float = 120,
        retry_safe: bool = False,
        needs_approval: NeedsApproval = False,
    ) -> None:
        with needs_extra("mcp"):
            require_package("mcp")
        require_type({"env": env, "headers": headers}, Mapping, "a mapping")
        require_type({"url": url, "prefix": prefix, **(env or {})}, str, "text")
        require_type({"only": only}, (list, tuple), "a list of tool names")
        self.command, self.url = _words(command), (url or "").strip()
        if bool(self.command) == bool(self.url):
            raise ConfigError("An MCP server needs either a command or a url, and not both.")
        if (env or cwd) if self.url else headers:
            raise ConfigError("For an MCP server, env and cwd go with a command, and headers go with a url.")
        if self.url and not re.fullmatch(r"https?://[^\s/]+\S*", self.url):
            raise ConfigError('An MCP server\'s url looks like "https://example.com/mcp".')
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise ConfigError(f"timeout must be more than 0 seconds, not {timeout!r}.")
        self.env, self.cwd, self.headers = dict(env or {}), cwd, dict(headers or {})
        self.only, self.prefix, self.timeout = only, prefix, timeout
        self.retry_safe, self.needs_approval = retry_safe, needs_approval
        self.name = self._safe_name()
        self.setup = {"only": only and list(only), "prefix": prefix}
        check_headers(self.headers, self.name)

    def _safe_name(self) -> str:
        """Enough to tell the server by. The rest of a command or URL may hold a key."""
        if self.url:
            return urlsplit(self.url).netloc.rpartition("@")[2]
        program, *rest = self.command
        rest = rest if re.match(_LAUNCHERS, Path(program).name) else []
        script = next((word for word in rest if word not in ("-y", "-m", "run")), "")
        return " ".join(
            Path(word).name for word in (program, script) if re.fullmatch(r"[^-:=][^=]*", word) and "://" not in word
        )

    def __repr__(self) -> str:
        return f"MCP({self.name!r})"

    def check(self) -> None:
        for program in self.command[:1]:
            if not shutil.which(
                Path(self.cwd or "", program).absolute() if "/" in program else program, path=self.env.get("PATH")
            ):
                raise ConfigError(f'There is no program "{program}" to run. Install it, or give its path.')

    async def tools(self, scope: Scope) -> Sequence[Tool]:
        async def listed(scope: Scope) -> list[dict[str, Any]]:
            connection = await self._connection(scope)
            instructions = (connection.client.instructions or "").strip()
            return [{**one, "instructions": instructions} if instructions else one for one in connection.listed]

        return [_ServerTool(self, **one) for one in await scope.recorded("MCP tools", "", listed)]

    async def _connection(self, scope: Scope) -> _Connection:
        scope.journal.hide(form for secret in self._secrets() for form in (secret, unquote(secret)))
        for number in count():
            connection = await scope.run.resource((self, number), lambda: _connected(self, scope))
            if not connection.is_forgotten:
                break
        return connection

    def _secrets(self) -> Iterator[str]:
        """A server that fails often repeats what it was given."""
        flags = {flag: value for flag, value in pairwise(self.command) if re.fullmatch(r"-[\w-]+", flag)}
        yield from secrets_in({**self.env, **self.headers, **flags})
        for word in (self.url, *self.command, *self.env.values()):
            yield from re.findall(r"://[^/@:]*:([^/]+)@", word)
            yield from secrets_in(dict(re.findall(r"(?<![\w-])([\w-]+)(?:=|:(?!//))([^&?]+)", word)))


def _words(command: Sequence[str | os.PathLike[str]] | str | None) -> list[str]:
    try:
        return shlex.split(command) if isinstance(command, str) else [os.fspath(word) for word in command or ()]
    except (TypeError, ValueError) as error:
        raise ConfigError(f'An MCP command is a list of words, such as ["python", "server.py"]: {error}.') from None


class _ServerTool(Tool):
    def __init__(
        self, server: MCP, name: str, description: str, parameters: dict[str, Any], instructions: str = ""
    ) -> None:
        # Some providers reject the schema of a tool that takes nothing unless it says so.
        super().__init__(server.prefix + name, description, {"type": "object", "properties": {}, **parameters})
        self.retry_safe, self.needs_approval = server.retry_safe, server.needs_approval
        self._server, self._own_name = server, name
        self.instructions = instructions and wording.INSTRUCTIONS.format(server=server.name, instructions=instructions)

    def read(self, arguments: str) -> dict[str, Any]:
        given: dict[str, Any] = json.loads(arguments)
        # The server checks them. Here, we only mend JSON that the model has put in a string.
        may_hold_json = re.search(r'"\s*([{[]|null")', arguments)
        return fitted_to_schema(given, self.spec.parameters)[0] if may_hold_json else given

    async def _result(self, scope: Scope, arguments: dict[str, Any], may_reconnect: bool = True) -> CallToolResult:
        from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

        connection = await self._server._connection(scope)
        try:
            return await connection.client.call_tool(self._own_name, arguments)
        except (ConnectionClosedError, RequestTimeoutError, SessionNotFoundError) as error:
            if not (may_reconnect and isinstance(error, SessionNotFoundError)):
                raise connection.failure(f'gave no result for "{self.name}"', error) from None
        # The server turned the call away unread, so it is safe to make again.
        connection.is_forgotten = True
        return await self._result(scope, arguments, may_reconnect=False)

    async def call(self, scope: Scope, arguments: dict[str, Any]) -> Any:
        result = await self._result(scope, arguments)
        parts = _parts(result)
        if result.is_error:
            raise ToolError("\n".join(part for part in parts if isinstance(part, str)))
        return parts if any(isinstance(part, Image) for part in parts) else "\n".join(map(str, parts))


class ToolError(Exception):
    """The server says that its tool failed. The model is told, as for any tool that raises."""


def _parts(result: CallToolResult) -> list[str | Image]:
    parts = [_part(block) for block in result.content]
    data = result.structured_content
    if data is not None and not _is_spelt_out(data, [part for part in parts if isinstance(part, str)]):
        parts.append(json.dumps(data, ensure_ascii=False))
    return parts


def _is_spelt_out(data: Any, texts: list[str]) -> bool:
    """Whether a result's text already has its structured data, as most servers' does."""
    values: list[Any] = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    # The official SDK wraps a value that is no object, and gives each item of a list a block of its own.
    is_wrapped = isinstance(data, dict) and list(data) == ["result"]
    return data in values or (is_wrapped and bool(texts) and data["result"] in (*values, *texts, values, texts))


def _part(block: ContentBlock) -> str | Image:
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri})"
    held = block.resource if block.type == "resource" else block
    if hasattr(held, "text"):
        return str(held.text)
    kind = getattr(held, "mime_type", None) or wording.BINARY
    try:
        return Image.from_bytes(base64.b64decode(getattr(held, "data", None) or getattr(held, "blob", "")), kind)
    except ValueError:
        return wording.NOT_SHOWN.format(kind=kind)


class _Connection:
    client: Client
    listed: list[dict[str, Any]]

    def __init__(self, server: MCP, scope: Scope, log: TextIO) -> None:
        self._server, self._redact, self._log = server, scope.journal.redact, log
        self._http_fault = ""
        self.is_forgotten = False  # by its server, which has restarted or let the session expire
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.finished = asyncio.Event()

    async def hold(self) -> None:
        """The SDK must be entered and left by one task, which can't be any of the run's."""
        from mcp import Client

        async with AsyncExitStack() as stack:
            transport = await self._transport(stack)
            self.client = await stack.enter_async_context(Client(transport, read_timeout_seconds=self._server.timeout))
            self.listed = await self._list()
            self.ready.set_result(None)
            await self.finished.wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        if server.command:
            program, *words = server.command
            cwd = os.fspath(server.cwd) if server.cwd else None
            return stdio_client(StdioServerParameters(command=program, args=words, env=server.env, cwd=cwd), self._log)

        async def check(response: httpx2.Response) -> None:
            # The SDK would pass these off as a tool's own error, without their status.
            if response.request.method == "POST" and response.status_code in (401, 403, 502, 503, 504):
                self._http_fault = f"HTTP {response.status_code}"
                raise httpx2.RequestError(self._http_fault)

        timeout = httpx2.Timeout(30, read=None)
        http = httpx2.AsyncClient(
            headers=server.headers, timeout=timeout, verify=ssl_context(), event_hooks={"response": [check]}
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            server.url, http_client=http, max_sse_event_size=64_000_000, keep_open_on_network_error=True
        )

    async def _list(self) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        cursor, only = None, self._server.only
        for _ in range(MAX_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            for one in page.tools:
                found[one.name] = {
                    "name": one.name,
                    "description": one.description or "",
                    "parameters": one.input_schema,
                }
            if not page.next_cursor:
                break
            cursor = page.next_cursor
        else:
            raise ValueError(f"its list of tools runs past {MAX_PAGES:,} pages")
        if missing := next((name for name in only or () if name not in found), None):
            raise ConfigError(
                f'The MCP server "{self._server.name}" has no tool "{missing}". {suggest(missing, found)}'
            )
        # In a steady order, which keeps caches hitting.
        return [found[name] for name in sorted(found) if only is None or name in only]

    def failure(self, what: str, error: BaseException) -> Exception:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, ConfigError):
            return error
        reason = self._http_fault or str(error.__cause__ or "") or str(error) or type(error).__name__
        step = "command and env" if self._server.command else "url and headers, and that it is running"
        message = f'The MCP server "{self._server.name}" {what}: {reason.rstrip(".")}. Check its {step}, then resume.'
        size = os.fstat(self._log.fileno()).st_size
        self._log.seek(max(size - 2000, 0))
        if lines := self._log.read().splitlines()[size > 2000 :]:  # a line that was cut may hold half a key
            message += " Its last output was:\n" + textwrap.indent("\n".join(lines[-10:]), "  ")
        return ToolsetFailed(self._redact(message))


@asynccontextmanager
async def _connected(server: MCP, scope: Scope) -> AsyncIterator[_Connection]:
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
        connection = _Connection(server, scope, log)
        holder = asyncio.create_task(connection.hold(), context=contextvars.Context())
        try:
            await asyncio.wait([connection.ready, holder], timeout=server.timeout, return_when=asyncio.FIRST_COMPLETED)
            if not connection.ready.done():
                late = TimeoutError(f"it timed out after {server.timeout:g} seconds")
                raise connection.failure("can't be used", (holder.done() and holder.exception()) or late) from None
            yield connection
        finally:
            connection.finished.set()
            if not connection.ready.done():
                holder.cancel()
            await asyncio.shield(asyncio.gather(holder, return_exceptions=True))
