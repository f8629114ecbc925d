"""Decides what data may have from the host.

A suite that has Python is a program which the user chose to run. All else is data: a suite with no Python, a Harbor
set whatever files it holds, and a stored run.

folders.py   which suites are data, and which files they may name
access.py    variables, hosts, and the host's network for a build
runs.py      a stored run's suite, runtime, key and images
"""
