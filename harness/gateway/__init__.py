"""Carries a cell's requests to its models: screens, forwards, meters and records them. Start at `gateway.py`."""
