"""Writes a stored run in the formats of other tools."""
