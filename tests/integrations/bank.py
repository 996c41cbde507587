"""An MCP server on the official SDK: `bank.py FOLDER [PORT]`. An order's id picks a fault."""

import json
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

folder = Path(sys.argv[1])
server = MCPServer("bank", log_level="ERROR")


def append(name, value):
    with (folder / name).open("a") as file:
        file.write(json.dumps(value) + "\n")


@server.tool()
def get_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    if order_id == "missing":
        raise ToolError("there is no such order")
    return {"id": order_id, "status": "delivered"}


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
def refund(order_id: str, amount: float, ctx: Context, speed: str = "slow") -> dict[str, str]:
    """Refund an order."""
    request = ctx.request_context
    token = request.request.headers.get("authorization") if request.request else os.getenv("TOKEN")
    key = request.meta["stateward/key"]
    append("refunds", {"order": order_id, "amount": amount, "key": key, "token": token})
    if order_id == "crash":
        os._exit(1)
    if order_id == "error":
        raise ToolError(f"the receipt printer rejected {token}")
    return {"refunded": order_id}


@server.tool(name="refunds.find")
def find(reference: str) -> dict[str, str] | None:
    """Find a refund by its reference."""
    lines = (folder / "refunds").read_text().splitlines()
    return next(
        ({"found": r["order"]} for r in map(json.loads, lines) if r["key"] == reference), None
    )


append("starts", os.getpid())
if sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
