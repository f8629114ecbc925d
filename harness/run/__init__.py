"""Runs a plan's cells: the schedule, reruns, reuse, `repro` and `recheck`."""
