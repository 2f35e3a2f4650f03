"""The API of a delegate, as Fulmine serves it and the official SDK calls it."""

from __future__ import annotations

import json
from contextlib import suppress

from arknode.actors.delegation.port import Delegates
from arknode.adapters.services import Service, Services
from arknode.adapters.transport import Reply, Request, TransportError
from arknode.adapters.url import BaseUrl
from arknode.messages.errors import Refused, Unreachable
from arknode.protocol import delegation
from arknode.protocol.errors import ProtocolError
from arknode.protocol.json_fields import Fields
from arknode.protocol.psbt import Psbt

_MAX_REPLY = 16 * 1024
_MAX_KEPT = 4 << 20
_INFO_PATHS = ("/v1/delegate/info", "/v1/delegator/info")
_JSON = {"content-type": "application/json"}
_NO_SUCH_ROUTE = (404, 405, 501)
_GRPC_PASSING = ("1", "4", "8", "14")
"""Cancelled, out of time, exhausted and unavailable."""


class DelegateClient:
    def __init__(self, services: Services) -> None:
        self._services = services

    def info(self, url: str) -> delegation.DelegateInfo:
        for path in _INFO_PATHS:
            reply = self._ask(url, Request("GET", path, limit=_MAX_REPLY))
            if reply.status not in _NO_SUCH_ROUTE:
                break
        else:
            raise Refused(f"{_origin(url)} is not a delegate: it has no {_INFO_PATHS[0]}")
        if reply.status != 200:
            raise _failure(url, reply)
        try:
            return delegation.DelegateInfo.from_json(Fields.parse(reply.body, "its reply").values)
        except ProtocolError as error:
            raise Refused(f"{_origin(url)} does not answer as a delegate: {error}") from None

    def submit(self, url: str, request: delegation.Request) -> None:
        body = json.dumps(request.to_json()).encode()
        reply = self._ask(url, Request("POST", "/v1/delegate", (), _JSON, body, _MAX_REPLY))
        if reply.status != 200:
            raise _failure(url, reply)
        try:
            Fields.parse(reply.body, "its reply")
        except ProtocolError as error:  # Such as a captive portal's page.
            raise Unreachable(f"{_origin(url)} does not answer as a delegate: {error}") from None

    def branch(self, url: str, request: str, commitment: str) -> tuple[list[Psbt], list[Psbt]]:
        reply = self._ask(url, Request("GET", f"/v1/delegate/requests/{request}", limit=_MAX_KEPT))
        if reply.status in _NO_SUCH_ROUTE:
            return [], []
        if reply.status != 200:
            raise _failure(url, reply)
        try:
            for kept in _listed(Fields.parse(reply.body, "its reply"), "branches"):
                branch = Fields.of(kept, "a branch")
                if branch.text("commitmentTxid") == commitment:
                    return _psbts(branch, "treeTxs"), _psbts(branch, "connectorTxs")
        except ProtocolError as error:
            raise Refused(f"{_origin(url)} does not answer as a delegate: {error}") from None
        return [], []

    def _ask(self, url: str, request: Request) -> Reply:
        # Whoever could change the reply could put in a key and a fee address of their own.
        BaseUrl.parse(url).check_protected("a delegate")
        try:
            return self._services.transport(url).request(request)
        except TransportError as error:
            raise Unreachable(f"the delegate does not answer: {error}") from None


def _listed(fields: Fields, name: str) -> list[object]:
    if not isinstance(items := fields.values.get(name, []), list):
        raise fields.wrong(name, "a list")
    return items


def _psbts(fields: Fields, name: str) -> list[Psbt]:
    return [Psbt.from_base64(str(text)) for text in _listed(fields, name)]


def _origin(url: str) -> str:
    return str(BaseUrl.parse(url).origin)


def _failure(url: str, reply: Reply) -> Refused | Unreachable:
    """Fulmine refuses with status 500, so its `{code, message}` tells that from an outage."""
    said, judged = "", False
    with suppress(ProtocolError):
        body = Fields.parse(reply.body, "the reply")
        said = body.remark("message")
        judged = bool(said) and body.remark("code") not in ("", *_GRPC_PASSING)
    reason = f"{said} (HTTP {reply.status})" if said else f"HTTP {reply.status}"
    if reply.status in (408, 429) or reply.status > 500 or (reply.status == 500 and not judged):
        return Unreachable(f"the delegate at {_origin(url)} is failing: {reason}")
    moved = ": it has moved, so give its new URL" if reply.location else ""
    return Refused(f"the delegate at {_origin(url)} refused: {reason}{moved}")


SERVICE = Service(Delegates, DelegateClient)
