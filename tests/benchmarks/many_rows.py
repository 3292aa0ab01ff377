"""The CPU time of examining 100,000 rows, over that of 10,000. It fails if that is above 12.

    python tests/benchmarks/many_rows.py [ROWS]

Two versions answer every row. The answers all differ, and the later version gives them in words,
so the audits have to search each reply for the answers of the other rows.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

MOST = 12
AGENT = """
class Agent:
    def __init__(self, version):
        self.is_new = version == "new"

    def solve(self, problem):
        number = int(problem.input.split()[-1])
        if self.is_new and number % 3:
            return f"It is {2 * number}"
        return str(2 * number + number % 2)
"""


def cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(rows):
    """What pytest and the processes that it waited for spent on a whole run."""
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"Double {number},{2 * number}\n" for number in range(rows)]
        Path(folder, "tasks.csv").write_text("input,expected\n" + "".join(lines))
        Path(folder, "agent.py").write_text(AGENT)
        command = [sys.executable, "-m", "pytest", "rsibench", "-q", "--rsi-system=agent:Agent"]
        command += ["--rsi-suite=tasks.csv", "--rsi-history=name:old", "--rsi-history=name:new"]
        command += [f"--rsi-problems={rows}", "--rsi-seeds=1"]
        before = cpu_of_children()
        subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)
        return cpu_of_children() - before


def main(rows=100_000):
    few, many = cpu_seconds(rows // 10), cpu_seconds(rows)
    print(f"{rows // 10:,} rows: {few:.1f} s. {rows:,} rows: {many:.1f} s. Ratio: {many / few:.1f}")
    if many > MOST * few:
        sys.exit(f"Ten times the rows took more than {MOST} times the CPU.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
