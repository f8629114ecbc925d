"""Connects a cell to the hosts that it was allowed."""
