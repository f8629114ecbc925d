"""Turns each kind of file in a suite into tasks."""
