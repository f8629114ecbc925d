"""Makes a run: plans its cells, schedules them, and takes each from its start to its verdict."""
