"""Reads a suite's MCP servers from its `mcp.json`."""
