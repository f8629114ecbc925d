"""Runs cells on a Docker engine."""
