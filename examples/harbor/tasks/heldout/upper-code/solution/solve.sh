#!/bin/bash
echo "RESULT: $(tr a-z A-Z < code.txt)" > answer.txt
