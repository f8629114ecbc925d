"""Runs a task's environment container from the host: its image, its commands and its files."""
