"""A model provider on loopback that refuses some calls, for the real `openai` client."""

import json
import random
import threading
import time
import zlib
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][0]["content"]
        status, headers = self.server.admit(prompt)
        reply = {"role": "assistant", "content": str(zlib.crc32(prompt.encode()) % 100 / 1000)}
        body = json.dumps({"choices": [{"message": reply}]} if status == 200 else {}).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Provider(ThreadingHTTPServer):
    """`refuse(number, prompt)` gives None, or the status and headers of a refusal."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self._lock = threading.Lock()
        self.reset()

    def reset(self, refuse=lambda number, prompt: None):
        self.refuse, self.answered, self.refused = refuse, Counter(), 0

    def admit(self, prompt):
        with self._lock:
            if refusal := self.refuse(self.answered.total() + self.refused, prompt):
                self.refused += 1
                return refusal
            self.answered[prompt] += 1
            return 200, {}

    def handle_error(self, request, address):
        """A job that is ended hangs up in the middle of a call."""


@contextmanager
def serve():
    with Provider() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def token_bucket(size=2, per_second=8):
    tokens, filled = 0, None

    def refuse(number, prompt):
        nonlocal tokens, filled
        now = time.monotonic()
        tokens, filled = min(size, tokens + (now - (filled or now)) * per_second), now
        if tokens < 1:
            return 429, {"retry-after-ms": str(round(1000 * (1 - tokens) / per_second))}
        tokens -= 1
        return None

    return refuse


def burst():
    return lambda number, prompt: (429, {"Retry-After": "0"}) if 3 <= number < 7 else None


def random_503s():
    luck = random.Random(1)
    return lambda number, prompt: (503, {}) if luck.random() < 0.25 else None
