#!/bin/bash
echo "RESULT: $(wc -w < note.txt)" > answer.txt
