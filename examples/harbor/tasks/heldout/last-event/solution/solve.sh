#!/bin/bash
echo "RESULT: $(tail -1 events.txt)" > answer.txt
