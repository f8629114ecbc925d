"""Turns the flags, the suite and the stored runs into the plan of a run."""
