"""A real MCP server, on the official SDK. It lists two tools a page. With a port as its argument it speaks HTTP."""

import os
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

NAMES = ["add", "fail", "snapshot", "files.read", "die", "hang", "whoami", "totals"]
SCHEMA = {"type": "object", "properties": {"data": {"type": "object"}}}
TOKEN = "Bearer mcp-token-0123456789"


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    names = NAMES[start : start + 2]
    tools = [types.Tool(name=name, description=f"Does {name}.", input_schema=SCHEMA) for name in names]
    more = start + 2 < len(NAMES) or "ENDLESS" in os.environ
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 2) if more else None)


async def call_tool(context, params):
    def text(value, **more):
        return types.CallToolResult(content=[types.TextContent(text=str(value))], **more)

    match params.name:
        case "add":
            return text(params.arguments["a"] + params.arguments["b"])
        case "fail":
            return text("no such city", is_error=True)
        case "snapshot":
            image, sound = (
                types.ImageContent(data="cG5n", mime_type="image/png"),
                types.AudioContent(data="d2F2", mime_type="audio/wav"),
            )
            return types.CallToolResult(content=[types.TextContent(text="The screen"), image, sound])
        case "files.read":
            page = types.TextResourceContents(uri="file:///a.txt", text="审校")
            return types.CallToolResult(content=[types.EmbeddedResource(resource=page)])
        case "totals":
            said = [types.TextContent(text=one) for one in params.arguments.get("texts", ())]
            return types.CallToolResult(content=said, structured_content=params.arguments.get("data", {"total": 3}))
        case "whoami":
            return text(f"{os.getpid()} {os.environ.get('COLOUR')} {os.environ.get('OPENAI_API_KEY')}")
        case "hang":
            Path("hanging").write_text(str(os.getpid()))
            await anyio.sleep_forever()
        case "die" if not Path("died").exists():
            Path("died").touch()
            print(f"out of memory, key {os.environ.get('SERVICE_KEY')}", file=sys.stderr, flush=True)
            os._exit(1)
    return text("survived")


server = Server("test", instructions=os.environ.get("INSTRUCTIONS"), on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http(port):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] != "http" or dict(scope["headers"]).get(b"authorization") == TOKEN.encode():
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="error", timeout_graceful_shutdown=1)


if __name__ == "__main__":
    over_http(int(sys.argv[1])) if sys.argv[1:] else anyio.run(over_stdio)
