"""Describes each wire format: what a cell may send in it, and how its replies are read."""
