"""Defines what a suite is written with, and loads one from its folder."""
