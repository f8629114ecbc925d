"""Measures the harness's overhead. docs/speed.md has the method and the figures."""
