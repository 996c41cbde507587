"""The tools of an MCP server, as Stateward's own tools and effects."""

from importlib.util import find_spec

if not (find_spec("mcp") and find_spec("jsonschema")):
    raise ModuleNotFoundError("MCP tools need an extra: pip install 'stateward[mcp]'", name="mcp")

from stateward.mcp.server import Server

__all__ = ["Server"]
