"""An HTTP server on the loopback address whose answers a test can spoil, one by one.

It also serves as S3 for reading: a path is /BUCKET/KEY, and a listing is empty.
"""

import re
import ssl
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


@dataclass
class Exchange:
    """A request, and the right answer to it."""

    target: str  # As it was sent, with its query.
    request_headers: Message
    first: int | None  # Of the range.
    status: int
    headers: dict
    body: bytes
    cut: int | None = None  # The connection is closed after so many bytes of the body.
    drops: bool = False  # It is closed before any answer.

    def refuse(self, status, **headers):
        self.status, self.body = status, b""
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}


class Handler(BaseHTTPRequestHandler):
    """It has no HEAD, which a signed URL does not allow either."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def right_answer(self):
        data = self.server.files.get(self.path.partition("?")[0])
        if "list-type=2" in self.path:
            return None, 200, {}, b"<ListBucketResult/>"
        if data is None:
            return None, 404, {}, b""
        headers = {"ETag": self.server.etag, "Last-Modified": DATE}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not wanted:
            return None, 200, headers, data
        first, last = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
        if first >= len(data):
            return first, 416, {}, b""
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return first, 206, headers, data[first : last + 1]

    def do_GET(self):
        exchange = Exchange(self.path, self.headers, *self.right_answer())
        self.server.log.append(exchange)
        self.server.script(exchange)
        self.close_connection = exchange.drops or exchange.cut is not None
        if exchange.drops:
            return
        self.send_response_only(exchange.status)
        for name, value in {"Content-Length": len(exchange.body), **exchange.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(exchange.body[: exchange.cut])


class Server(ThreadingHTTPServer):
    """
    Attributes:
        files: The bytes at each path.
        script: Called with each Exchange before it is sent, on its connection's thread.
        has_ended: Set at the end, for a script that hangs.
    """

    request_queue_size = 128

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.etag, self.log = dict(files), '"one"', []
        self.script = lambda _: None
        self.has_ended = threading.Event()


@contextmanager
def serving(files, certificate=None):
    """With a file that has a key and a certificate, it speaks HTTPS."""
    with Server(files) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.has_ended.set()
            server.shutdown()
