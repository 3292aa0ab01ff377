"""An OpenAI-compatible server on the loopback address, which keeps a count of its own."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/v1/chat/completions":
            status, answer = self.server.complete(request, self.headers["Authorization"])
        else:
            status, answer = 404, {"error": {"message": f"no such path: {self.path}"}}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class ModelServer(ThreadingHTTPServer):
    """A word is a token. A `reply` that raises gives status 500, and counts as a call."""

    def __init__(self, reply):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply, self.lock = reply, threading.Lock()
        self.calls = self.tokens = 0
        self.last_model = self.last_authorization = None

    def complete(self, request, authorization):
        prompt = "\n\n".join(message["content"] for message in request["messages"])
        with self.lock:
            self.calls += 1
            self.last_model, self.last_authorization = request["model"], authorization
            try:
                text = self.reply(prompt)
            except Exception as error:
                return 500, {"error": {"message": str(error)}}
            asked, said = len(prompt.split()), len((text or "").split())
            self.tokens += asked + said
        message = {"role": "assistant", "content": text}
        return 200, {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": asked,
                "completion_tokens": said,
                "total_tokens": asked + said,
            },
        }


@contextmanager
def serve(reply):
    """Answer each prompt with `reply(prompt)`. Yields a server with address, calls and tokens."""
    with ModelServer(reply) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01], daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
