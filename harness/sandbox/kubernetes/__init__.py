"""Runs cells as pods on a Kubernetes cluster. Start reading at `backend.py`."""
