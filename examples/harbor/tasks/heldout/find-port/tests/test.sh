#!/bin/bash
reward=0
if [ "$(cat /app/answer.txt)" = "RESULT: 8042" ]; then
    reward=1
elif ! grep -q '^RESULT: ' /app/answer.txt; then
    echo "The team's format is: RESULT: <value>"
fi
echo $reward > /logs/verifier/reward.txt
