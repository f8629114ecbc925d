"""Runs cells. `backend.py` is the interface, and each subpackage is one back end."""
