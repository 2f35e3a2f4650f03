"""A delegate's public API, apart from any socket. It is all that a stranger can ask of the node."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import threading
from collections import deque
from typing import TYPE_CHECKING

from arknode.actors.delegate.effects import ForfeitCosigner
from arknode.actors.delegate.intake import examine
from arknode.actors.effects.environment import Environment
from arknode.actors.scripts import address_of, current_lock
from arknode.api.core import BATCH_SECONDS
from arknode.messages import delegate_server as m
from arknode.messages.coins import Purpose
from arknode.messages.errors import (
    ArknodeError,
    InvalidInput,
    NotFound,
    NotRunning,
    Overloaded,
    Refused,
    WatchOnly,
)
from arknode.messages.plain import Json
from arknode.protocol.delegation import DelegateInfo, Request
from arknode.protocol.errors import ProtocolError
from arknode.storage.delegate_server import (
    BRANCHES,
    RENEWALS,
    SIGNED_FOR,
    SIGNED_REQUESTS,
    delegate_state,
    next_due,
)
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

if TYPE_CHECKING:
    from arknode.node import Node

log = logging.getLogger("arknode.server")

MAX_BODY = 1 << 20
_BYTES_PER_COIN = 4_096
"""With its forfeit and its share of the outputs. An honest one takes about a third of that."""
_ACCEPT_SECONDS = 30
_BUSY_CHECKS, _WINDOW = 8, 10
"""Around a wave, so many requests are checked in so many seconds."""
_ID = re.compile(r"[0-9a-f]{64}")


class DelegateService:
    """Makes a node a delegate, from `start` until `stop`. `handle` may come from any thread."""

    def __init__(self, node: Node, settings: m.DelegateSettings) -> None:
        self._node, self._link, self.settings = node, node._link, settings
        if not isinstance(self._env.signer, ForfeitCosigner):
            raise WatchOnly("a delegate needs a wallet that holds its own seed")
        with self._link.store.read() as view:
            least = TERMS.need(view).least_vtxo
        if 0 < settings.fee < least:
            raise InvalidInput(f"a fee is paid as a coin, so it is 0 or at least {least} sat")
        self.key = self._env.signer.cosigner(m.DELEGATE)
        self._checks, self._lock = deque[float](maxlen=_BUSY_CHECKS), threading.Lock()

    def start(self) -> None:
        self._node.address()  # So that the wallet listens on it.
        self._link.ask(m.DELEGATE, m.Serve(self.settings, self.key))

    def stop(self, *, wait: bool = True) -> None:
        """With `wait`, it first sees through any batch that it is in."""

        def is_out(view: View) -> bool:
            state = delegate_state(view)
            return not (state and state.wave)

        with contextlib.suppress(ArknodeError):
            self._link.ask(m.DELEGATE, m.StopServing())
            self._link.wait(is_out, BATCH_SECONDS if wait else 0)

    def handle(self, method: str, path: str, body: bytes) -> tuple[int, Json]:
        """The HTTP status and the reply."""
        try:
            match method, path.split("/"):
                case "GET", ["", "v1", "delegate" | "delegator", "info"]:
                    return 200, self._info()
                case "POST", ["", "v1", "delegate"]:
                    self._accept(_parsed(body))
                    return 200, {}
                case "GET", ["", "v1", "delegate", "requests", id] if _ID.fullmatch(id):
                    return 200, self._standing(id)
            raise NotFound("a delegate has no such route")
        except ProtocolError as error:
            return failure(Refused(str(error), error.code))
        except ArknodeError as error:
            return failure(error)

    @property
    def _env(self) -> Environment:
        env = getattr(self._link, "env", None)
        if not isinstance(env, Environment):
            raise NotRunning("a delegate is served by the process that runs its node")
        return env

    def _info(self) -> Json:
        with self._link.store.read() as view:
            address = address_of(current_lock(view, Purpose.VTXO), TERMS.need(view).network)
        return dict(DelegateInfo(self.key, self.settings.fee, address).to_json())

    def _accept(self, request: Request) -> None:
        with self._link.store.read() as view:
            state, known = delegate_state(view), RENEWALS.get(view, request.id)
            held, due = SIGNED_REQUESTS.get(view, request.id), next_due(view)
        if known and known.status is m.RenewalStatus.RENEWED:
            return
        if held and held.request == request:
            return  # Its coins may be in a batch by now, and would fail the checks.
        if not (state and state.serving):
            raise Overloaded("the delegate is not serving", "busy")
        now = self._link.now()
        self._ration(now, is_busy=bool(state.wave) or (due is not None and due < now + _WINDOW))
        self._link.ask(m.DELEGATE, examine(self._env, state, request), _ACCEPT_SECONDS)

    def _ration(self, now: float, is_busy: bool) -> None:
        """A check calls the operator, whose "slow down" in a batch would get owners convicted."""
        with self._lock:
            if is_busy and sum(0 <= now - at < _WINDOW for at in self._checks) == _BUSY_CHECKS:
                raise Overloaded("the delegate is busy with a batch: try again shortly", "busy")
            self._checks.append(now)

    def _standing(self, id: str) -> Json:
        with self._link.store.read() as view:
            if (renewal := RENEWALS.get(view, id)) is None:
                raise NotFound("this delegate has no such request")
            branches = [_branch(view, txid, id) for txid in renewal.attempts]
        problem = renewal.problem
        return {
            "status": renewal.status.value,
            "reason": problem.code if problem else "",
            # An outage's text can name the servers that this node uses.
            "message": problem.message if problem and not problem.is_outage else "",
            "commitmentTxid": renewal.commitment,
            "branches": branches,
        }


def failure(error: ArknodeError) -> tuple[int, Json]:
    """In the shape that other delegates use, where `code` is gRPC's."""
    message, reason = error.message, error.code
    match error:
        case InvalidInput():
            status, code = 400, 3
        case NotFound():
            status, code = 404, 5
        case Overloaded():
            status, code = (429, 8) if reason == "rate_limited" else (503, 14)
        case Refused() if type(error) is Refused:
            status, code = 500, 9
        case _:
            log.warning("the delegate could not judge a request: %s", error)
            status, code, reason = 503, 14, "unavailable"
            message = "the delegate cannot judge the request now: send it again later"
    return status, {"code": code, "message": message, "reason": reason}


def _parsed(body: bytes) -> Request:
    if len(body) > MAX_BODY:
        raise InvalidInput(f"a request's body has at most {MAX_BODY} bytes", "body_too_large")
    try:
        request = Request.from_json(json.loads(body))
    except ProtocolError as error:
        raise InvalidInput(str(error), error.code) from None
    except (ValueError, RecursionError):
        raise InvalidInput("the request is not JSON") from None
    # It is stored as it came, so padding would let one coin fill the disk.
    if len(body) > (most := (len(request.outpoints) + 3) * _BYTES_PER_COIN):
        raise InvalidInput(f"a request for these coins has at most {most} bytes", "body_too_large")
    return request


def _branch(view: View, txid: str, id: str) -> Json:
    branch = BRANCHES.need(view, f"{txid} {id}")
    return {
        "commitmentTxid": txid,
        "commitmentTx": SIGNED_FOR.need(view, txid).commitment.serialize().hex(),
        "batchExpiry": str(branch.lifetime.value),
        "treeTxs": [node.to_base64() for node in branch.nodes],
        "connectorTxs": [node.to_base64() for node in branch.connectors],
    }
