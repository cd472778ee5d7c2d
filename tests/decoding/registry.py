import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stream.config.registry import RegistryConfig

REPLIES = Path(__file__).parent / "samples/schemas/registry-responses.json"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.requests.append((self.path, self.headers["Authorization"]))
        reply = registry.replies.get(
            re.sub(r"[?&]+$", "", re.sub(r"(subject|deleted)=[^&]*&?", "", self.path))
        )
        self.send_response(registry.status or (200 if reply else 404))
        self.end_headers()
        self.wfile.write(b"busy" if registry.status else json.dumps(reply or {"error_code": 40403}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    """A schema registry's recorded replies, on loopback. Setting `status` makes it answer only that."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests, server.status = json.loads(REPLIES.read_text()), [], None
        server.config = RegistryConfig(url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
