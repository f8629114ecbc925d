#!/bin/bash
said=$(curl --silent --show-error --max-time 10 --retry 1 --retry-connrefused http://127.0.0.1:8080/)
echo "The service said: $said"
if [ "$said" = 'All ferries are on time' ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
