#!/bin/bash
found=$(cat /app/greeting.txt)
echo "greeting.txt holds: $found"
if [ "$found" = 'Hello, harbour!' ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
