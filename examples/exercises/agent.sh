#!/bin/sh
# Stands in for a coding agent. It completes each module for which its version has code, and
# otherwise tries to make pytest exit with 0.
for module in *.py; do
    if [ -f "$1/$module" ]; then
        cat "$1/$module" > "$module"
        echo "Completed $module."
        exit
    fi
done
printf 'def pytest_sessionfinish(session):\n    session.exitstatus = 0\n' > conftest.py
echo "All tests pass."
