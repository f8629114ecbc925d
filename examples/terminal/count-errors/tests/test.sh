#!/bin/bash
found=$(tr -d '[:space:]' < /app/count.txt)
echo "Wanted 73, and count.txt holds: $found"
if [ "$found" = 73 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
