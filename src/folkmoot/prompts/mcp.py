"""What stands in for the parts of an MCP server's result that a model can't be given."""

NOT_SHOWN = "[The tool also gave {kind}, which can't be shown.]"
BINARY = "binary data"
