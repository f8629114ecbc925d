"""Is a cell's one way out: to its models, to named hosts and to remote MCP servers."""
