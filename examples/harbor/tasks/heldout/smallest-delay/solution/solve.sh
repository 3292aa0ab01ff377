#!/bin/bash
echo "RESULT: $(sort -n delays.txt | head -1)" > answer.txt
