"""Keep a live agent's skills: HTTP, MCP and the journal."""
