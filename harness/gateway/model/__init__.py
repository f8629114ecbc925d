"""Screens, forwards, meters and records a cell's requests to its models. Start at `gateway.py`."""
