#!/bin/bash
echo "RESULT: $(grep -c ERROR server.log)" > answer.txt
