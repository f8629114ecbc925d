"""The only way from a cell to a model: it grants, forwards, meters and records. Start at `gateway.py`."""
