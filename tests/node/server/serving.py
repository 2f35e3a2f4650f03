"""A node behind a real server on loopback, and callers of it."""

import contextlib
import itertools
import ssl

import httpx

from arknode import Node
from arknode.server import Limits, Server

_names = (f"token-{number}" for number in itertools.count())


class Served:
    def __init__(self, node, stack, tls=None, hosts=(), listen="127.0.0.1:0", **limits):
        self.node, self._stack = node, stack
        self.server = Server(node, listen, limits=Limits(**limits), hosts=hosts, **(tls or {}))
        self.url = stack.enter_context(self.server).url
        self.port = httpx.URL(self.url).port

    def token(self, scope, name=None, **limits):
        return self.node.tokens.create(name or next(_names), scope, **limits).token

    def http(self, scope=None, name=None, **limits):
        """With no scope, a stranger."""
        headers = {"authorization": f"Bearer {self.token(scope, name, **limits)}"} if scope else {}
        plain = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the system's roots is slow.
        made = httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=plain
        )
        return self._stack.enter_context(made)

    def client(self, scope, name=None, **limits):
        token = self.token(scope, name, **limits)
        return self._stack.enter_context(Node.connect(self.url, token=token))


@contextlib.contextmanager
def serving(node, **options):
    with contextlib.ExitStack() as stack:
        yield Served(node, stack, **options)


def code_of(response):
    return response.status_code, response.json()["error"]["code"]
