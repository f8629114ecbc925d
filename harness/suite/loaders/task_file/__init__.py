"""Loads tasks from YAML files, whose cases are written inline or come from a table."""
