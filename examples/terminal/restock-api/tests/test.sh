#!/bin/bash
# The collect hook in task.toml has saved the stock, which the shop keeps only in its memory.
stock=$(cat /logs/artifacts/stock.json)
echo "The stock is: $stock"
wanted='{"anchor": 10, "buoy": 14, "rope": 10, "sail": 10}'
if [ "$stock" = "$wanted" ]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
