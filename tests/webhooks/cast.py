"""A real receiver on loopback, and the steps from a notice to its delivery."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from benchmarks.models.webhooks import events_for
from benchmarks.upkeep.notices import hand_out_notices
from benchmarks.webhooks import editing
from benchmarks.webhooks.sender import Sender

TOKEN = "t0k3nInThePath"


@dataclass
class Call:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """It answers with `status` and `headers`, once `may_answer` is set."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.calls, self.status, self.headers = [], 200, {}
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.place = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.place}/hooks/{TOKEN}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.may_answer.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The portal hangs up without reading the body."""

    def events(self):
        return [call.json["type"] for call in self.calls]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(Call(self.path, dict(self.headers), body))
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        for name, value in {"Content-Length": "2", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


def subscribed(administrator, url, *events, team=None, name=""):
    return editing.add(url, events or events_for(team), name, team, administrator)


def unsent_test(administrator, team=None):
    """For tests that start no sender."""
    return editing.send_test(subscribed(administrator, "https://ci.example.com/", team=team))


def deliver():
    """Makes each attempt that is due, and waits for it."""
    hand_out_notices()
    sender = Sender()
    sender.tick()
    while sender._busy:
        sender.tick()
