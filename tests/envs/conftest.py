import os
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def tagger():
    if not find_spec("en_core_web_sm"):
        required = os.environ.get("CI") and "SKILLOS_TEST_DATA" in os.environ
        (pytest.fail if required else pytest.skip)("en_core_web_sm is not installed")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, wanted = self.server, self.headers["Range"]
        server.ranges.append(wanted)
        body = server.files.get(self.path[1:], server.body)
        etag = f'"{zlib.crc32(body)}"'
        resumes = wanted and server.resumes and self.headers["If-Range"] in (None, etag)
        start = int(wanted[len("bytes=") : -1]) if resumes else 0
        if self.path == "/absent" or start >= len(body):
            return self.send_error(404 if self.path == "/absent" else 416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(body) - start)
        self.send_header("Content-Type", "text/html" if self.path == "/page" else "application/octet-stream")
        self.send_header("ETag", etag)
        self.end_headers()
        cut, server.cut = server.cut, None
        return self.wfile.write(body[start:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Serves `files` by name and `body` for any other. `cut` ends the next answer at that byte."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.cut, server.resumes, server.ranges = bytes(range(256)) * 9, None, True, []
        server.url, server.files = f"http://127.0.0.1:{server.server_port}/", {}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
