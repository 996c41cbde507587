"""A stdio MCP server of the 2025 protocol, with a handshake and pages. It needs no SDK."""

import json
import os
import sys

TEXT = {"type": "object", "properties": {"text": {"type": "string"}, "tag": {"type": "string"}}}

for request in map(json.loads, sys.stdin):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            about = {"name": "notes", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": about}
        case "tools/list" if "cursor" in params:
            result = {"tools": [{"name": "write", "inputSchema": TEXT}]}
        case "tools/list":
            result = {"tools": [{"name": "pid", "inputSchema": TEXT}], "nextCursor": "2"}
        case "tools/call" if params["name"] == "pid":
            result = {"content": [{"type": "text", "text": str(os.getpid())}]}
        case "tools/call":
            image = {"type": "image", "data": "", "mimeType": "image/png"}
            result = {"content": [{"type": "text", "text": json.dumps(params["arguments"])}, image]}
        case _:
            result = None
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
