"""Holds what Conch can do, in a module for each kind of tool."""
