"""Loads task folders in Harbor's format. Start reading at `loader.py`."""
