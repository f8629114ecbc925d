#!/bin/bash
sed -i 's/^port = .*/port = 8080/' /app/status.ini
nohup python3 /app/status.py > /tmp/status.log 2>&1 &
until curl --silent http://127.0.0.1:8080/; do sleep 0.1; done
