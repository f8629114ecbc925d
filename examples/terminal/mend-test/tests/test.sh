#!/bin/bash
if PYTHONPATH=/app python3 /tests/check_durations.py; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt
