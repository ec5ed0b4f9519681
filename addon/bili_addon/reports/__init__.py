"""What users are shown of the store. The terminal, JSON, the dashboard and the MCP server all draw on these."""
