"""Reaching a solver by whichever transport its card names."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial

from arknode.actors.lightning.port import Json, Solvers
from arknode.adapters import relays
from arknode.adapters.services import Service, Services
from arknode.adapters.transport import Request, TransportError
from arknode.adapters.url import BaseUrl, split_url
from arknode.messages.errors import Refused, Unreachable
from arknode.protocol import nostr
from arknode.protocol.errors import ProtocolError
from arknode.protocol.json_fields import Fields
from arknode.protocol.solver_card import MAX_CARD_BYTES, Card

_MAX_REPLY = 64 * 1024
_JSON = {"content-type": "application/json"}


class SolverClient:
    def __init__(self, services: Services, relay_seconds: float = 30) -> None:
        self._services, self._relay_seconds = services, relay_seconds

    def card(self, url: str) -> str:
        # Whoever could change the reply could sign it too, under a key of their own.
        base, request = split_url(url, MAX_CARD_BYTES)
        origin = BaseUrl.parse(base).check_protected("a solver's card").origin
        try:
            reply = self._services.transport(base).request(request)
        except TransportError as error:
            raise Unreachable(f"cannot fetch the solver's card: {error}") from None
        if reply.status != 200:
            kind = Unreachable if reply.status == 429 or reply.status >= 500 else Refused
            moved = ": it has moved, so give its new URL" if reply.location else ""
            raise kind(f"{origin} has no card there (HTTP {reply.status}){moved}")
        return reply.body.decode(errors="replace")

    def ask(self, card: str, message: Json) -> Json | None:
        """A request can be repeated, so one that HTTP fails to carry is sent through the relays."""
        solver, failures = Card.parse(card), []
        ways = [self._over_http] if solver.url else []
        if solver.relays and nostr.available() and not self._services.simulated:
            ways.append(self._over_nostr)
        if not ways:
            advice = "pip install 'arknode[lightning]'"
            raise Refused(f"solver {solver.name} is reached only through Nostr: {advice}")
        for way in ways:
            try:
                return way(solver, message)
            except TransportError as error:
                failures.append(str(error))
        raise Unreachable(f"solver {solver.name} does not answer: {'; '.join(failures)}")

    def _over_http(self, solver: Card, message: Json) -> Json | None:
        assert solver.url is not None
        origin = BaseUrl.parse(solver.url).check_protected("a solver").origin
        if _asks_status(message):
            request = Request("GET", f"/v1/rfq/{message['rfq_id']}", limit=_MAX_REPLY)
        else:
            request = Request(
                "POST", "/v1/swap", (), _JSON, json.dumps(message).encode(), _MAX_REPLY
            )
        reply = self._services.transport(solver.url).request(request)
        if reply.status == 404 and _asks_status(message):
            return None
        with suppress(ProtocolError):
            answer = Fields.parse(reply.body, "the reply")
            if reply.status < 500 and answer.remark("type").startswith("rfq_"):
                return answer.values
        raise TransportError(f"{origin} gave no usable reply (HTTP {reply.status})")

    def _over_nostr(self, solver: Card, message: Json) -> Json | None:
        for url in solver.relays:
            relays.base_of(url).check_protected("a relay")
        answer = relays.exchange(
            solver.relays,
            solver.key,
            json.dumps(message),
            partial(_answer_to, message),
            lambda: self._services.closed,
            self._relay_seconds,
        )
        return None if _asks_status(message) and answer.get("type") == "rfq_refusal" else answer


def _asks_status(message: Json) -> bool:
    return bool(message["type"] == "rfq_status_request")


def _answer_to(message: Json, text: str) -> Json | None:
    answer = Fields.parse(text, "the reply")
    return answer.values if answer.remark("rfq_id") == message["rfq_id"] else None


SERVICE = Service(Solvers, SolverClient)
