"""Conch, an assistant with the same browser, apps, memory and questions on any model. Start at `assistant.py`."""
