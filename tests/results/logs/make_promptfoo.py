"""Makes promptfoo/ with promptfoo and a mock model. Run it here, with `promptfoo` on the PATH."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

PROVIDER = """
module.exports = class {
  id() { return "mock"; }
  async callApi(prompt, { vars }) {
    if (vars.n === "limited") return { error: "API error: 429 Too Many Requests" };
    if (vars.n === "broken") throw new TypeError("plan is undefined");
    const knows = prompt.startsWith("Think") ? 5 : 2;
    const output = String(vars.n <= knows ? 2 * vars.n : 0);
    if (vars.n === "7") return { output, cached: true, cost: 0,
      tokenUsage: { cached: 10, total: 10 } };
    return { output, cost: 0.01, tokenUsage: { total: 10, prompt: 7, completion: 3 } };
  }
};
"""
QUIET = {
    f"PROMPTFOO_DISABLE_{what}": "1"
    for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
}


def test(n, expected):
    checks = [
        {"type": "equals", "value": expected},
        {"type": "regex", "value": r"\d", "metric": "digits"},
    ]
    return {"vars": {"n": n}, "assert": checks}


def make(name, prompts, tests, *options):
    with tempfile.TemporaryDirectory() as folder:
        config = {"prompts": prompts, "providers": ["file://mock.js"], "tests": tests}
        Path(folder, "mock.js").write_text(PROVIDER)
        Path(folder, "config.json").write_text(json.dumps(config))
        environment = {**os.environ, **QUIET, "PROMPTFOO_CONFIG_DIR": folder}
        environment["PROMPTFOO_DISABLE_ADAPTIVE_SCHEDULER"] = "1"  # It would wait out the 429.
        command = [
            "promptfoo",
            "eval",
            "-c",
            "config.json",
            "-o",
            "out.json",
            "--no-table",
            *options,
        ]
        subprocess.run(
            command, cwd=folder, env=environment, check=False
        )  # A failed test exits 100.
        text = Path(folder, "out.json").read_text().replace(folder, ".")
        log = json.loads(text)
        for result in log["results"]["results"]:
            if result.get("error"):
                result["error"] = result["error"].split("\n    at ")[0]  # A stack holds paths.
        Path("promptfoo", name).write_text(json.dumps(log) + "\n")


Path("promptfoo").mkdir(exist_ok=True)
make(
    "two-prompts.json",
    ["Twice {{n}}", "Think. Twice {{n}}"],
    [test(str(n), str(2 * n)) for n in range(1, 7)],
)
make(
    "errors.json",
    ["Twice {{n}}"],
    [test(n, "2") for n in ("1", "limited", "broken", "7")],
    "--repeat",
    "2",
)
