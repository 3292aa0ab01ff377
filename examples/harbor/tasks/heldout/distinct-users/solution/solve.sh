#!/bin/bash
echo "RESULT: $(sort -u users.txt | wc -l)" > answer.txt
