#!/bin/bash
echo "RESULT: $(sort names.txt | head -1)" > answer.txt
