#!/bin/bash
echo "RESULT: $(wc -l < log.txt)" > answer.txt
