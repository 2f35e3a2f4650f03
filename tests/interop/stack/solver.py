"""The development solver in front of any operator, on a port of its own."""

import os
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from arknode.devnet.lightning.site import Site
from arknode.devnet.wire import Request, Response
from tests.interop.stack.process import LOOPBACK, http_client, loopback_url


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request, server = Request(self.command, self.path, body=body), self.server
        reply = server.call(lambda site: site.handle(request, server.url))
        self.send_response(reply.status)
        self.end_headers()
        self.wfile.write(reply.body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class SolverServer(ThreadingHTTPServer):
    """Its card is at `card_url`. Before a receive, pay `address` more than it will lock."""

    def __init__(self, site):
        super().__init__((LOOPBACK, 0), Handler)
        self._site, self._lock = site, threading.Lock()
        self.url = loopback_url(self.server_port)
        self.card_url, self.address = f"{self.url}/solver", site.solver().wallet.address

    def call(self, function):
        with self._lock:
            return function(self._site)

    def service_actions(self):
        self.call(Site.tick)


@contextmanager
def running_solver(network):
    with http_client(network.operator_url) as operator, http_client(network.esplora_url) as esplora:

        def forward(request):
            path = request.path.removeprefix("/esplora")
            parts = {"params": request.query, "headers": request.headers, "content": request.body}
            http = operator if path == request.path else esplora
            try:
                reply = http.request(request.method, path, **parts)
            except httpx.TransportError as error:
                return Response.text(str(error), 503)
            return Response(reply.status_code, reply.content)

        with (
            closing(Site(os.urandom(32), time.time, forward)) as site,
            SolverServer(site) as server,
        ):
            threading.Thread(target=server.serve_forever, args=(0.25,), daemon=True).start()
            try:
                yield server
            finally:
                server.shutdown()
