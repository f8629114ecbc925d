"""Connects a cell to remote MCP servers."""
