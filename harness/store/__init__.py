"""Keeps the output folder: where each file goes, and how it is written and read back."""
