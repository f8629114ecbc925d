"""Lets text-only cells share a container. `rule.py` says which may, and `pool.py` gives each its place."""
