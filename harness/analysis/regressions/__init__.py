"""Tells a regression from noise, from each model's history on each task."""
