"""An MCP server on the official SDK. It notes each side effect in the folder that it is given.

Usage: shop.py FOLDER [PORT json|sse|newest]. Without a port it speaks on its standard streams.
"""

import json
import os
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.types import ToolAnnotations
from starlette.responses import Response

FOLDER = Path(sys.argv[1])
server = MCPServer("shop", log_level="WARNING")


async def act(tool: str, order: str, context: Context) -> None:
    """Takes effect, and then waits while the file `hold-TOOL` exists."""
    key = context.request_context.meta["interlingua/idempotency-key"]
    with (FOLDER / "effects").open("a") as effects:
        print(json.dumps({"tool": tool, "order": order, "key": key, "parent": os.getppid()}), file=effects)
    if order == "crash":
        os._exit(1)
    while (FOLDER / f"hold-{tool}").exists():
        await anyio.sleep(0.01)


@server.tool()
async def pay(order: str, context: Context) -> str:
    """Pays an order."""
    await act("pay", order, context)
    if order == "declined":
        raise ValueError("declined")
    return f"paid {order}"


@server.tool()
async def ship(order: str, context: Context) -> str:
    """Ships an order."""
    await act("ship", order, context)
    return f"shipped {order}"


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def look(order: str, context: Context) -> str:
    """Looks an order up."""
    await act("look", order, context)
    return f"found {order}"


@server.tool()
def label() -> Image:
    """Draws a label."""
    return Image(data=b"\x89PNG\r\n\x1a\n" + bytes(32), format="png")


@server.tool()
def environment() -> str:
    """Shows the server's environment."""
    return json.dumps(dict(os.environ))


async def newest_only(scope, receive, send):
    """Refuses the older greeting."""
    if scope["type"] == "http" and (b"mcp-protocol-version", b"2026-07-28") not in scope["headers"]:
        return await Response(status_code=400)(scope, receive, send)
    await app(scope, receive, send)


if len(sys.argv) > 2:
    app = server.streamable_http_app(json_response=sys.argv[3] == "json")
    uvicorn.run(newest_only if sys.argv[3] == "newest" else app, port=int(sys.argv[2]), log_level="warning")
else:
    server.run()
