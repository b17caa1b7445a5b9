"""The MCP front end: tools, resources and the stdio transport."""
