#!/bin/bash
echo "RESULT: $(head -1 table.csv | tr , '\n' | wc -l)" > answer.txt
