"""A shop's MCP server, on stdio. docs/tools.md trains a curator with it."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

ITEMS = ["lamp", "desk", "chair", "shelf", "rug", "clock", "vase", "sofa", "stool", "mirror"]
READS = ToolAnnotations(read_only_hint=True)

server = MCPServer("shop", log_level="ERROR")


@server.tool(annotations=READS)
def code_of(item: str) -> str:
    """The catalogue code of an item."""
    return f"K{ITEMS.index(item)}" if item in ITEMS else f"The shop has no {item}."


@server.tool(annotations=READS)
def price(code: str) -> int:
    """The price in cents of the item with this catalogue code."""
    return 100 * (7 * int(code.removeprefix("K")) + 12)


@server.tool()
def order(code: str) -> str:
    """Order the item with this catalogue code."""
    return "Ordered."


if __name__ == "__main__":
    server.run()
