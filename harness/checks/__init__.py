"""Defines what a check is, and how it reads an answer."""
