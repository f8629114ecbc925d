#!/bin/bash
echo '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "close_ticket", "arguments": {"number": 14}}}' |
    python3 /opt/tickets.py
