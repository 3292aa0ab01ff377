#!/bin/bash
echo "RESULT: $(awk '{s += $1} END {print s}' prices.txt)" > answer.txt
