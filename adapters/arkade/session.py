"""Single calls to the operator: headers, the digest, and errors."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TypeVar

from arknode.actors.ports import ArkCode, OperatorRefused, Proof
from arknode.adapters.arkade import errors, parse
from arknode.adapters.fields import Value, load
from arknode.adapters.throttle import Throttle
from arknode.adapters.transport import Query, Request, Transport
from arknode.protocol.errors import ProtocolError

T = TypeVar("T")

BUILD_VERSION = "0.9.9"
"""The arkd release whose API we speak. An operator holds it against its minimum."""
INFO = "/v1/info"
NONCES = "/v1/batch/tree/submitNonces"
TREE_SIGNATURES = "/v1/batch/tree/submitSignatures"
FORFEITS = "/v1/batch/submitForfeitTxs"
_BATCH_STEPS = (NONCES, TREE_SIGNATURES, FORFEITS)
"""Missing one of these fails the batch for everybody, and counts towards a ban."""
_URL_BUDGET = 7_000  # Common proxies stop at 8 KiB for the request line.


def intent_json(proof: Proof) -> dict[str, str]:
    psbt, message = proof
    return {"proof": psbt.to_base64(), "message": message}


def is_stale_digest(error: Exception) -> bool:
    return isinstance(error, OperatorRefused) and error.number == ArkCode.DIGEST_MISMATCH


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.throttle = Throttle(transport, errors.unreachable)
        self.digest = ""
        self.clock_lead: float | None = None
        """From the transport's clock to the operator's."""
        self.url_budget = _URL_BUDGET
        """How many characters of list to put in one URL. It shrinks when one is turned down."""

    def headers(self, accept: str, digest: str | None = None) -> dict[str, str]:
        headers = {"accept": accept, "x-build-version": BUILD_VERSION}
        if digest := self.digest if digest is None else digest:
            headers["x-digest"] = digest
        return headers

    def refresh_digest(self) -> None:
        self.digest = self.get(INFO, (), parse.digest)

    def get(self, path: str, query: Query, read: Callable[[Value], T]) -> T:
        return self._call(Request("GET", path, query, self.headers("application/json", "")), read)

    def post(
        self,
        path: str,
        body: Mapping[str, object],
        read: Callable[[Value], T],
        digest: str | None = None,
    ) -> T:
        """With no `digest`, the request does not depend on the terms, and follows their changes."""
        content = json.dumps(body, separators=(",", ":")).encode()

        def send() -> T:
            headers = self.headers("application/json", digest)
            headers["content-type"] = "application/json"
            return self._call(Request("POST", path, (), headers, content), read)

        try:
            return send()
        except OperatorRefused as refusal:
            if digest is not None or not is_stale_digest(refusal):
                raise
        self.refresh_digest()
        return send()

    def _call(self, request: Request, read: Callable[[Value], T]) -> T:
        reply = self.throttle.request(request, urgent=request.path in _BATCH_STEPS)
        if reply.status != 200:
            raise errors.from_reply(reply)
        if reply.date:
            self.clock_lead = reply.date - self.transport.now()
        try:
            return read(load(reply.body))
        except ProtocolError as error:
            raise errors.unreachable(str(error)) from error
