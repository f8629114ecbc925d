"""Builds, finds, saves and loads the images that cells run in."""
