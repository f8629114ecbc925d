"""Serves an output folder to a browser on this machine: `conch-eval view`."""
