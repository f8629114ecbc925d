"""The models that cross the cell's boundary or are stored. A released field keeps its name and meaning."""
