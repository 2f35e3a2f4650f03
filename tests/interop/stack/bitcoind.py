"""Bitcoin Core on regtest, with no peers and no wallet."""

import json
from contextlib import contextmanager
from decimal import Decimal

from tests.interop.stack.process import LOOPBACK, Process, free_ports, http_client, loopback_url

WARMING_UP = -28
FEE_RATE = 2  # In sat/vB. Core has no estimate of its own on a chain this young.


class RpcError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{message} ({code})")
        self.code = code
        self.message = message


class Bitcoind:
    def __init__(self, url, cookie, http):
        self.url = url
        self.cookie = cookie
        self._http = http

    def forward(self, body):
        """Send a JSON-RPC request as it is, and return the HTTP response."""
        user, password = self.cookie.read_text().split(":")
        return self._http.post("/", content=body, auth=(user, password))

    def call(self, method, *params):
        response = self.forward(json.dumps({"id": 0, "method": method, "params": params}))
        reply = response.json(parse_float=Decimal)
        if reply["error"]:
            raise RpcError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    def mine(self, blocks=1, script=b"\x51"):
        return self.call("generatetodescriptor", blocks, f"raw({script.hex()})")

    def is_ready(self):
        try:
            return self.cookie.exists() and bool(self.call("getblockchaininfo"))
        except RpcError as error:
            if error.code != WARMING_UP:
                raise
            return False


@contextmanager
def running_bitcoind(binary, folder):
    (port,) = free_ports(1)
    data = folder / "bitcoind"
    data.mkdir()
    options = [
        *("-regtest", "-txindex", "-dbcache=16", "-nodebuglogfile", f"-datadir={data}"),
        *("-networkactive=0", "-listen=0", "-connect=0", "-dnsseed=0", "-natpmp=0"),
        *(f"-rpcbind={LOOPBACK}", f"-rpcallowip={LOOPBACK}", f"-rpcport={port}"),
    ]
    url = loopback_url(port)
    with http_client(url) as http:
        process = Process("bitcoind", [binary, *options], folder)
        try:
            bitcoind = Bitcoind(url, data / "regtest" / ".cookie", http)
            process.wait_for(bitcoind.is_ready, "bitcoind's RPC")
            yield bitcoind
        finally:
            process.kill()
