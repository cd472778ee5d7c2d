"""A small read-only HTTP server."""

import ipaddress
import logging
import re
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from stream.basics.errors import BadUsage, Failure

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reply:
    body: str
    status: int = 200
    content_type: str = "text/plain"
    policy: str = "default-src 'none'"  # the Content-Security-Policy


Route = Callable[[Mapping[str, str]], Reply]  # takes the query string's values


def health_reply(problems: Mapping[str, str]) -> Reply:
    """200 `ok`, or 503 with one line for each problem."""
    lines = [f"{part}: {problem}\n" for part, problem in sorted(dict(problems).items())]
    return Reply("".join(lines), 503) if lines else Reply("ok\n")


def metrics(collector: Collector) -> Route:
    """The route that Prometheus scrapes: the collector's metrics, and the process's own."""
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    return lambda _: Reply(generate_latest(registry).decode(), content_type="text/plain; version=0.0.4")


@contextmanager
def listen(routes: Mapping[str, Route], address: str | None, *, default_port: int) -> Iterator[str]:
    """Serve on `HOST:PORT` and yield the URL. With none: loopback, on the default port or a free one."""
    with _bind(address, routes) if address is not None else _bind_default(default_port, routes) as server:
        threading.Thread(target=server.serve_forever, args=(0.2,), name="http", daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, routes: Mapping[str, Route]) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler)
        self.routes = routes
        host, port = self.socket.getsockname()[:2]
        self.on_loopback = ipaddress.ip_address(host).is_loopback
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP client went away", exc_info=True)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        reply = self._reply()
        body = reply.body.encode(errors="replace")
        self.send_response(reply.status)
        self.send_header("Content-Type", f"{reply.content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", f"{reply.policy}; frame-ancestors 'none'")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _reply(self) -> Reply:
        if self.server.on_loopback and not _is_local(self.headers.get("Host", "localhost")):
            return Reply(
                "This port answers to localhost only. To open it up, use --http 0.0.0.0:PORT.\n", 403
            )
        path, _, query = self.path.partition("?")
        if path not in self.server.routes:
            return Reply(f"Not found. This port serves {', '.join(self.server.routes)}\n", 404)
        try:
            return self.server.routes[path](dict(parse_qsl(query)))
        except Exception:
            log.exception("could not serve %s", path)
            return Reply("Internal error. The log has the cause.\n", 500)

    def version_string(self) -> str:
        return "driftwire"

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes and probes would drown the log."""


def _is_local(host: str) -> bool:
    """Whether a Host header is one that no web site can point here by changing its DNS.

    >>> [_is_local(host) for host in ("localhost:80", "[::1]:80", "127.0.0.1", "127.0.0.1.example.com")]
    [True, True, True, False]
    """
    return bool(re.fullmatch(r"(localhost|[\d.]+|\[[\da-f:.]+\])(:\d+)?", host.lower()))


def _bind(address: str, routes: Mapping[str, Route]) -> Server:
    match = re.fullmatch(r"(?:\[([\da-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})", address, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise BadUsage(f"--http takes HOST:PORT, such as 127.0.0.1:8080 or 0.0.0.0:8080, not {address!r}")
    try:
        return Server(match[1] or match[2], int(match[3]), routes)
    except OSError as error:
        raise Failure(f"cannot listen on {address}: {error.strerror}. Choose another --http.") from error


def _bind_default(port: int, routes: Mapping[str, Route]) -> Server:
    try:
        return Server("127.0.0.1", port, routes)
    except OSError:
        server = _bind("127.0.0.1:0", routes)
        log.info("port %d is taken, so this process serves %s", port, server.url)
        return server
