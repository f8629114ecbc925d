"""A run: who plays, which cells, one cell's attempt, and its verdict. Start at `runner.py`."""
