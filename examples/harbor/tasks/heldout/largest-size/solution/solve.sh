#!/bin/bash
echo "RESULT: $(sort -n sizes.txt | tail -1)" > answer.txt
