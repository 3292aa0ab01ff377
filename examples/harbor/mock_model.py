"""Runs a command with a mock of Anthropic's API on loopback: `python mock_model.py COMMAND...`.

The mock knows a shell command for each of the example's questions, but not the team's format. If
Claude Code offers it the skill `team-format`, it loads that and uses the format given there.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMANDS = {
    "lines in log.txt": "wc -l < log.txt",
    "in prices.txt": "awk '{s += $1} END {print s}' prices.txt",
    "in names.txt": "sort names.txt | head -1",
    "in server.log": "grep -c ERROR server.log",
    "in note.txt": "wc -w < note.txt",
    "in sizes.txt": "sort -n sizes.txt | tail -1",
    "in delays.txt": "sort -n delays.txt | head -1",
    "in users.txt": "sort -u users.txt | wc -l",
    "of events.txt": "tail -1 events.txt",
    "in app.ini": "sed -n 's/^port=//p' app.ini",
    "in table.csv": "head -1 table.csv | tr , '\\n' | wc -l",
    "of code.txt": "tr a-z A-Z < code.txt",
}


def next_call(request):
    """Return the tool to call and its input, or None when the answer is written."""
    text = json.dumps(request)
    called = re.findall(r'"id": "toolu_(\w+)"', text)
    commands = [command for words, command in COMMANDS.items() if words in text]
    if "Bash" in called or not commands or not request.get("tools"):
        return None
    if "team-format" in text and "Skill" not in called:
        return "Skill", {"skill": "team-format"}
    known = re.search(r"The team's format is: ([\w: ]*)<value>", text)
    prefix = known[1] if known else ""
    return "Bash", {"command": f'echo "{prefix}$({commands[0]})" > answer.txt'}


def events(request):
    call = next_call(request)
    if call:
        name, arguments = call
        block = {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        reason = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "The answer is in answer.txt."}
        reason = "end_turn"
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {
        "id": f"msg_{len(request['messages'])}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events(request):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


def main():
    if len(sys.argv) < 2:
        sys.exit("Usage: python mock_model.py COMMAND...")
    if not shutil.which("claude"):
        sys.exit("`claude` is not on PATH. Run: npm install -g @anthropic-ai/claude-code")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # None of your own keys or settings may lead the agent to a real model.
    environment = {}
    for name, value in os.environ.items():
        if not re.match("ANTHROPIC|CLAUDE|AWS_|OTEL", name):
            environment[name] = value
    environment.update(
        ANTHROPIC_BASE_URL=f"http://127.0.0.1:{server.server_port}",
        ANTHROPIC_API_KEY="dummy-key",
        HARBOR_TELEMETRY="0",
        LITELLM_LOCAL_MODEL_COST_MAP="True",  # Otherwise Harbor downloads a list of prices.
    )
    sys.exit(subprocess.run(sys.argv[1:], env=environment).returncode)


if __name__ == "__main__":
    main()
