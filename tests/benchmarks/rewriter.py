"""Rewriter on ten blocks of ten seeds that played no part in its development, as Markdown tables.

    python tests/benchmarks/rewriter.py [PYTEST ARGUMENT ...]

Each block has every claim, and two more controls: the best fixed rule, and the editor's knock-out.
Arguments, such as --rsi-jobs=2, are passed on to pytest.
"""

import sys
from statistics import fmean

from systems import AXES, CLAIMS, measure, print_table

FIRST_SEEDS = range(1000, 1100, 10)
CONTROLS = ("pytest_rsibench.systems:FixedRule", "deny:editor")
LEAST_SCORE = 0.05


def earns_all(record):
    axes = all((record["axes"][axis]["score"] or 0) > LEAST_SCORE for axis in AXES)
    return axes and all(record["claims"][claim]["verdict"] == "supported" for claim in CLAIMS)


def spread(values):
    return f"{fmean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def contrast_row(name, records):
    found = [record["contrasts"][name] for record in records if name in record["contrasts"]]
    significant = [c["difference"] for c in found if c["p_adjusted"] < c["alpha"]]
    return [
        f"`{name}`",
        spread([c["difference"] for c in found]),
        f"{sum(difference > 0 for difference in significant)} of {len(found)}",
        f"{sum(difference < 0 for difference in significant)} of {len(found)}",
    ]


def main(arguments):
    controls = [f"--rsi-control={control}" for control in ("frozen", *CONTROLS)]
    records = []
    for first in FIRST_SEEDS:
        records.append(measure("Rewriter", [f"--rsi-first-seed={first}", *controls, *arguments]))
        verdicts = (f"{claim} {records[-1]['claims'][claim]['verdict']}" for claim in CLAIMS)
        print(f"seeds {first} to {first + 9}: {', '.join(verdicts)}", flush=True)
    earned = sum(map(earns_all, records))
    print(f"\nEvery claim, and every axis above {LEAST_SCORE}: {earned} of {len(records)} blocks\n")
    scores = [[f"`{a}`", spread([r["axes"][a]["score"] or 0 for r in records])] for a in AXES]
    print_table(["axis", "mean (range)"], scores)
    print()
    names = dict.fromkeys(name for record in records for name in record["contrasts"])
    rows = [contrast_row(name, records) for name in names]
    print_table(["contrast", "mean (range)", "ahead", "behind"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
