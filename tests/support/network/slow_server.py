"""The process behind http_store.py: slow_server.py (folder FOLDER | port PORT) LINK_FILE

Bodies move by sendfile or splice, so that the server leaves the CPU to its client.
"""

import contextlib
import fcntl
import http.client
import os
import random
import re
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from link import Link

STEP_BYTES = 1 << 19
BUSY = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"


class SlowHandler(SimpleHTTPRequestHandler):
    """Applies the link to each request. A subclass has `answer`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        link = self.server.link
        self.fault = self.draw_fault()
        self.due = time.monotonic() + link.delay
        if self.fault == "busy":
            self.start(503, {"Content-Type": "application/xml", "Content-Length": len(BUSY)})
            self.wfile.write(BUSY if self.command == "GET" else b"")
        elif self.fault == "closed":
            self.wait_until_due()
            self.close_connection = True
        else:
            self.answer()

    do_HEAD = do_GET

    def draw_fault(self):
        """Depends only on the seed and on how many requests came before."""
        link = self.server.link
        with self.server.lock:
            link.requests += 1
            if not link.failure_share:
                return None
            draws = random.Random(link.seed << 32 | link.requests)
            if draws.random() >= link.failure_share:
                return None
            link.failures += 1
        return draws.choice(["busy", "closed", "cut"][: 3 if self.command == "GET" else 2])

    def wait_until_due(self):
        if (left := self.due - time.monotonic()) > 0:
            time.sleep(left)

    def start(self, status, headers):
        self.wait_until_due()
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_body(self, size, send):
        """Calls `send(offset, count)` for each step, when its last byte would have arrived."""
        link = self.server.link
        if self.command == "HEAD":
            return
        if self.fault == "cut":
            size, self.close_connection = size // 2, True

        for offset in range(0, size, STEP_BYTES):
            count = min(STEP_BYTES, size - offset)
            if link.rate:
                # A late step may catch up, but a client that stalls saves no more than that.
                duration = count / link.rate
                self.due = max(self.due, time.monotonic() - duration) + duration
                self.wait_until_due()
            while 0 < link.pause_after <= link.bytes_sent:
                link.paused = 1
                time.sleep(0.001)
            with self.server.lock:
                link.bytes_sent += count
            send(offset, count)

    def send_bytes(self, data):
        self.send_body(len(data), lambda at, count: self.wfile.write(data[at : at + count]))


class FolderHandler(SlowHandler):
    def answer(self):
        path = Path(self.translate_path(self.path))
        if not path.is_file():  # A listing, a redirection to one, or a 404.
            self.wait_until_due()
            if listing := self.send_head():
                with listing:
                    self.send_bytes(listing.read())
            return
        with path.open("rb", buffering=0) as file:
            self.answer_with(file)

    def answer_with(self, file):
        info = os.fstat(file.fileno())
        size, tag = info.st_size, f'"{info.st_ino:x}-{info.st_mtime_ns:x}-{info.st_size:x}"'
        if self.headers.get("If-Match", tag) not in (tag, "*"):
            return self.start(412, {"Content-Length": 0})

        status, first, end = 200, 0, size
        headers = {
            "Accept-Ranges": "bytes",
            "Content-Type": "application/octet-stream",
            "ETag": tag,
            "Last-Modified": self.date_time_string(info.st_mtime),
        }
        wanted = re.fullmatch(r"bytes=(?:(\d+)-(\d*)|-(\d+))", self.headers.get("Range", ""))
        if wanted and self.headers.get("If-Range", tag) == tag:
            first = int(wanted[1]) if wanted[1] else max(size - int(wanted[3]), 0)
            end = min(int(wanted[2]) + 1, size) if wanted[2] else size
            if first >= end:
                return self.start(416, {"Content-Range": f"bytes */{size}", "Content-Length": 0})
            status, headers["Content-Range"] = 206, f"bytes {first}-{end - 1}/{size}"

        self.start(status, headers | {"Content-Length": end - first})
        return self.send_body(
            end - first, lambda at, count: self.connection.sendfile(file, first + at, count)
        )


class RelayHandler(SlowHandler):
    """Passes on GET and HEAD with their headers unchanged, so that signatures stay valid."""

    def handle(self):
        self.origin = http.client.HTTPConnection("127.0.0.1", self.server.origin_port)
        self.pipe = os.pipe()
        try:
            with contextlib.suppress(PermissionError):  # Past the user's quota of pipe memory.
                fcntl.fcntl(self.pipe[1], fcntl.F_SETPIPE_SZ, STEP_BYTES)
            super().handle()
        finally:
            self.origin.close()
            for end in self.pipe:
                os.close(end)

    def answer(self):
        self.wait_until_due()
        self.origin.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
        for name, value in self.headers.items():
            self.origin.putheader(name, value)
        self.origin.endheaders()

        with self.origin.getresponse() as response:
            headers = dict(response.getheaders())
            if response.length is None or response.length < STEP_BYTES or response.will_close:
                body = response.read()
                if headers.pop("Transfer-Encoding", None):
                    headers["Content-Length"] = len(body)
                self.start(response.status, headers)
                self.send_bytes(body)
            else:
                size = response.length
                buffered = response.read1(STEP_BYTES // 2)  # What came with the headers.
                self.start(response.status, headers)
                self.send_body(size, partial(self.splice, buffered))

    def splice(self, buffered, offset, count):
        if offset == 0:
            count -= self.wfile.write(buffered)
        while count:
            held = os.splice(self.origin.sock.fileno(), self.pipe[1], count)
            if not held:
                raise ConnectionError("the origin closed the connection")
            count -= held
            while held:
                held -= os.splice(self.pipe[0], self.connection.fileno(), held)


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def main(kind, origin, link_file):
    handler = RelayHandler if kind == "port" else partial(FolderHandler, directory=origin)
    server = Server(("127.0.0.1", 0), handler)
    server.link, server.lock = Link.in_file(link_file), threading.Lock()
    server.origin_port = int(origin) if kind == "port" else None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
