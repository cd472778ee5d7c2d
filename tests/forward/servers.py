"""The receivers and the forwarder that tests start, all on loopback."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx
from prometheus_client.parser import text_string_to_metric_families

from stream.cluster.local import free_ports
from stream.config.deployment import Config
from stream.forward.forwarder import forward
from tests.live import eventually, missing


def program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


def free_address():
    return f"127.0.0.1:{free_ports(1)[0]}"


def get(url):
    """The reply, or None while nothing listens."""
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=False)  # plain HTTP, and loading the CAs is slow


def answers(url):
    return (reply := get(url)) is not None and reply.is_success


class Request(NamedTuple):
    time_s: float
    path: str
    headers: dict
    body: bytes
    status: int


class Inbox(ThreadingHTTPServer):
    """Answers with the statuses in `script`, then with `status`, and only while `open` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.script, self.status, self.reply_headers = [], [], 200, {}
        self.open = threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_close(self):
        self.open.set()
        self.shutdown()
        super().server_close()

    def taken(self):
        return [json.loads(request.body) for request in self.requests if request.status == 200]

    def ids(self, *, until):
        """The ids that it has taken, once `until` is among them."""
        eventually(lambda: until.id in [body["id"] for body in self.taken()])
        return [body["id"] for body in self.taken()]


class Answer(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = inbox.script.pop(0) if inbox.script else inbox.status
        inbox.requests.append(Request(time.monotonic(), self.path, dict(self.headers), body, status))
        inbox.open.wait(30)
        with suppress(OSError):
            self.send_response(status, f"Quoting {self.path}")
            for name, value in inbox.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(f"Quoting {self.path} and {self.headers}".encode())

    def log_message(self, *_):
        pass


class RealAlertmanager:
    """With clustering off, and a receiver that notifies nobody. Each start is an empty one."""

    def __init__(self, folder):
        self._address, self._folder = free_address(), folder
        self.url = f"http://{self._address}"
        folder.mkdir()
        (folder / "config.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")

    def __enter__(self):
        options = [f"--config.file={self._folder}/config.yml", f"--storage.path={self._folder}"]
        options += [f"--web.listen-address={self._address}", "--cluster.listen-address=", "--log.level=error"]
        self._process = subprocess.Popen([program("prometheus-alertmanager"), *options])
        eventually(lambda: answers(f"{self.url}/-/ready"))
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        return get(f"{self.url}/api/v2/alerts").json()

    def active(self):
        return sorted((alert["labels"]["incident"], alert["labels"]["severity"]) for alert in self.alerts())


class Forwarder(NamedTuple):
    url: str

    def metric(self, name, **labels):
        families = text_string_to_metric_families(get(f"{self.url}/metrics").text)
        found = [s for family in families for s in family.samples if s.name == f"driftwire_forward_{name}"]
        return next((s.value for s in found if labels.items() <= s.labels.items()), None)


@contextmanager
def forwarding(settings, *, wait=True):
    """A forwarder in this process, which has joined its groups."""
    address, stop = free_address(), threading.Event()
    thread = threading.Thread(target=forward, args=(Config.model_validate(settings), address, stop))
    thread.start()
    try:
        eventually(lambda: answers(f"http://{address}/{'readyz' if wait else 'livez'}"))
        yield Forwarder(f"http://{address}")
    finally:
        stop.set()
        thread.join()
