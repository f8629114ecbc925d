"""Defines what crosses a cell's boundary or is stored. The host and the cell both import it."""
