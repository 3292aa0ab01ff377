"""A mock model on loopback, which speaks enough of two streaming APIs for the agents' programs."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class AgentModel(ThreadingHTTPServer):
    """It answers with the password in a skill's name, if the agent lists such a skill."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.refusals_left = 0


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        events = {"/v1/messages": anthropic_events, "/v1/responses": openai_events}
        path = self.path.partition("?")[0]
        if path not in events:
            self.reply(404, "application/json", "{}")
        elif self.server.refusals_left:
            self.server.refusals_left -= 1
            error = {"type": "rate_limit_error", "message": "Slow down"}
            self.reply(429, "application/json", json.dumps({"type": "error", "error": error}))
        else:
            password = re.search(r"open-with-(\w+)", request)
            stream = ""
            for event in events[path](password[1] if password else "unknown"):
                stream += f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            self.reply(200, "text/event-stream", stream)

    def reply(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args):
        pass


def anthropic_events(text):
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(text):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]
