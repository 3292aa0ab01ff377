#!/bin/sh
# Standard input has a JSON line for each practice problem. The model adds what it makes of them.
set -e
export LLM_USER_PATH="$1"
rules=$(llm --no-log -m local -s "Write a short rule for each kind of ticket, from this feedback.")
echo "$rules" >> "$1/notes.md"
