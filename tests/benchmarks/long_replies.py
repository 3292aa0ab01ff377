"""The longest time that each scorer takes on a reply of 1 MB, over many kinds of reply.

python tests/benchmarks/long_replies.py
"""

import time

from pytest_rsibench.suites.data import from_rows

PIECES = [
    *(" ", "\n", "1", "1 ", "1,", "1.", "1 or ", "a", "A ", "A\n", "(A) ", "{", "[", "$", "=", "."),
    *("\\boxed{", "\\boxed{}", "\\boxed{1} ", "####", "#### 1\n", "<answer>", "answer is ", "\\["),
    *("Answer: 1\n", "answer", "Paris ", "\nQ", "\\frac{1}{2}", "½", "答案", "not ", "or "),
]
OPENINGS = ["", "The answer is ", "\\boxed{", "B. "]


def main():
    for scorer, expected in {"number": 2, "choice": "B", "answer": "b", "math": "2"}.items():
        inputs = [{"question": n, "choices": ["Oslo", "Paris", "Rome"]} for n in "12"]
        rows = [{"input": given, "expected": expected} for given in inputs]
        [task] = from_rows(rows, scorer=scorer).train
        task.evaluate("1", expected, inputs[0])
        times = {}
        for opening in OPENINGS:
            for piece in PIECES:
                reply = opening + piece * (10**6 // len(piece)) + "x"
                began = time.monotonic()
                task.evaluate(reply, expected, inputs[0])
                times[opening + piece] = time.monotonic() - began
        slowest = sorted(times, key=times.get)[-3:]
        print(f"| {scorer} |", ", ".join(f"{times[kind]:.2f} s on {kind!r}" for kind in slowest))


if __name__ == "__main__":
    main()
