"""How the CPU time of examining a few problems grows with the number of folders in the suite.

python tests/benchmarks/many_folders.py

It fails if 5,000 folders take over 12 times the CPU of 500.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

OPTIONS = (
    '--rsi-system=command(solve="cp {version} value")',
    '--rsi-suite=tasks.csv(files="repo", hidden="tests", scorer="command:sh check.sh")',
    *("--rsi-history=old.txt", "--rsi-history=new.txt", "--rsi-problems=8"),
    "--rsi-require=improves",
)


def cpu_seconds(count, project):
    rows = ["input,repo,tests"]
    for number in range(count):
        task = project / f"tasks/{number}"
        files = {"repo/value": f"wrong {number}", "tests/check.sh": "grep right value"}
        for name, text in (files | {"notes/about": "A task."}).items():
            (task / name).parent.mkdir(parents=True)
            (task / name).write_text(text)
        rows.append(f"Mend {number},tasks/{number}/repo,tasks/{number}/tests")
    (project / "tasks.csv").write_text("\n".join(rows))
    (project / "old.txt").write_text("wrong")
    (project / "new.txt").write_text("right")
    before = os.times()
    command = [sys.executable, "-m", "pytest", "rsibench", "-q", *OPTIONS]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    after = os.times()
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def main():
    seconds = {}
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            seconds[count] = cpu_seconds(count, Path(folder))
        print(f"{count:,} folders take {seconds[count]:.1f} s of CPU.", flush=True)
    if seconds[5000] > 12 * seconds[500]:
        sys.exit("That is over 12 times as much.")


if __name__ == "__main__":
    main()
