"""What a model is told of an MCP server, and in place of the parts of a result that it can't be given."""

INSTRUCTIONS = "The tool server {server} says this of its tools:\n{instructions}"
NOT_SHOWN = "[The tool also gave {kind}, which can't be shown.]"
BINARY = "binary data"
