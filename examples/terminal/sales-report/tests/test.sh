#!/bin/bash
if diff --strip-trailing-cr --ignore-trailing-space /tests/totals.csv /app/report/totals.csv; then reward=1; else reward=0; fi
echo $reward > /logs/verifier/reward.txt
