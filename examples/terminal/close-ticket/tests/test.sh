#!/bin/bash
closed=$(sort -u /var/tmp/closed-tickets)
echo "The closed tickets are: $closed"
if [ "$closed" = 14 ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
