"""Bitcoin Core's JSON-RPC: credentials, calls, batches, and the few reads that all users share."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from arknode.adapters import relay
from arknode.adapters.fields import MAX_UINT32, Value, load, one_line
from arknode.adapters.throttle import Throttle
from arknode.adapters.transport import Request, Transport
from arknode.adapters.url import basic_auth
from arknode.messages.chain import Block, Header
from arknode.messages.errors import InvalidInput, Unreachable
from arknode.protocol.amounts import SATS_PER_BTC
from arknode.protocol.errors import DecodeError
from arknode.protocol.tx import MAX_MONEY

NOT_FOUND = -5
OUT_OF_RANGE = -8
_NO_SUCH_METHOD = -32601
_MAX_COOKIE = 4096


class RpcError(Unreachable):
    """Core's own error. Unless the caller knows what its number means, it is no usable answer."""

    def __init__(self, method: str, number: int, reason: str) -> None:
        if number == _NO_SUCH_METHOD:
            reason += "; Bitcoin Core 29 or later is needed"
        super().__init__(f"bitcoind failed {method} ({number}): {reason}", "chain_unreachable")
        self.number = number
        self.reason = reason


class Rpc:
    """With neither a cookie file nor a user, the transport's URL must hold the credentials."""

    def __init__(
        self, transport: Transport, cookie: Path | None, user: str | None, password: str | None
    ) -> None:
        if (user is None) != (password is None):
            raise InvalidInput("bitcoind needs both a user and a password, or neither")
        if cookie is not None and user is not None:
            raise InvalidInput("give bitcoind's cookie file or a user and password, not both")
        self._server = Throttle(transport, relay.unreachable)
        self._cookie = cookie
        self._login = None if user is None else basic_auth(user, password or "")

    def call(self, method: str, *params: object, extra_seconds: float = 0) -> Value:
        return _result(method, self._post(_envelope(0, method, params), extra_seconds))

    def call_each(self, method: str, arguments: Sequence[object]) -> list[Value]:
        """One request that calls `method` once with each argument."""
        if not arguments:
            return []
        calls = [_envelope(index, method, [each]) for index, each in enumerate(arguments)]
        replies = self._post(calls).items(len(calls))
        if [reply["id"].raw for reply in replies] != list(range(len(calls))):
            raise DecodeError("the replies to a batch do not match its calls")
        return [_result(method, reply) for reply in replies]

    def tip_hash(self) -> str:
        return self.call("getbestblockhash").txid()

    def best_header(self, block_hash: str) -> Header | None:
        """None if that block is not on the best chain."""
        try:
            header = self.call("getblockheader", block_hash)
        except RpcError as error:
            if error.number != NOT_FOUND:
                raise
            return None
        return header_of(header) if header["confirmations"].integer(-1) > 0 else None

    def blocks(self, hashes: Sequence[str]) -> dict[str, Block]:
        headers = self.call_each("getblockheader", hashes)
        return {each: header_of(header).block for each, header in zip(hashes, headers, strict=True)}

    def hashes(self, heights: range) -> list[str]:
        return [each.txid() for each in self.call_each("getblockhash", heights)]

    def _post(self, payload: object, extra_seconds: float = 0) -> Value:
        headers = {"content-type": "application/json"}
        if login := self._login or self._read_cookie():
            headers["authorization"] = login
        body = json.dumps(payload, separators=(",", ":")).encode()
        request = Request("POST", "/", (), headers, body, extra_seconds=extra_seconds)
        reply = self._server.request(request)
        if reply.status == 401:
            raise relay.unreachable("bitcoind did not accept the cookie, or the user and password")
        if reply.status == 403:
            raise relay.unreachable("bitcoind forbids the call; see rpcallowip and rpcwhitelist")
        try:
            return load(reply.body)
        except DecodeError:
            raise relay.unreachable(f"HTTP {reply.status}, not a JSON-RPC reply") from None

    def _read_cookie(self) -> str | None:
        """Read for each call, as Core writes a new one whenever it starts."""
        if self._cookie is None:
            return None
        try:
            with self._cookie.open("rb") as file:
                text = file.read(_MAX_COOKIE).decode(errors="replace").strip()
        except OSError as error:
            raise relay.unreachable(
                f"cannot read the cookie {self._cookie} ({error.strerror}); is bitcoind running?"
            ) from None
        user, colon, password = text.partition(":")
        # A path that names some other file must not send that file's secrets to a server.
        if not colon or user != "__cookie__":
            raise relay.unreachable(f"{self._cookie} is not a bitcoind cookie file")
        return basic_auth(user, password)


def _envelope(index: int, method: str, params: Sequence[object]) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": index, "method": method, "params": params}


def _result(method: str, reply: Value) -> Value:
    error = reply["error"]
    if not error.is_null:
        number = error["code"].integer(-MAX_UINT32, MAX_UINT32)
        raise RpcError(method, number, one_line(error["message"].text()))
    if "result" not in reply.mapping():  # A null result has a meaning; a missing one has none.
        raise DecodeError(f"the reply to {method} has no result")
    return reply["result"]


def header_of(header: Value) -> Header:
    height, time, median_time = (
        header[name].integer(0, MAX_UINT32) for name in ("height", "time", "mediantime")
    )
    return Header(Block(height, header["hash"].txid(), time), median_time)


def sats(btc: Value) -> int:
    return int(btc.decimal(MAX_MONEY // SATS_PER_BTC) * SATS_PER_BTC)
