"""A server on loopback that misbehaves as told."""

import queue
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nhello"


class Handler(BaseHTTPRequestHandler):
    """Writes `server.script`, then does as `server.then` says."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("content-length", 0)))
        server.seen.put((self.path, self.headers, body, self.client_address))
        self.close_connection = server.then != "keep"
        with suppress(OSError):
            self.wfile.write(server.script)
            while server.then == "drip" and not server.over.wait(0.01):
                self.wfile.write(b"x")
            if server.then == "hang":
                self.rfile.read()
                server.hung_up.set()

    do_POST = do_GET


@contextmanager
def scripted_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.then, server.seen = HELLO, "keep", queue.Queue()
        server.over, server.hung_up = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()
