#!/bin/bash
echo "RESULT: $(sed -n 's/^port=//p' app.ini)" > answer.txt
