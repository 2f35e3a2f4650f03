"""A solver: its card, its answers, and when it looks at its swaps."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from arknode.devnet.errors import DevnetError
from arknode.devnet.lightning.network import Lightning
from arknode.devnet.lightning.quotes import Quoter, Unquotable, payment_hash_of
from arknode.devnet.lightning.settings import Faults, Terms
from arknode.devnet.lightning.swaps import Filler, Sending, Swap
from arknode.devnet.lightning.wallet import Handle, Wallet
from arknode.devnet.operator.journal import Journal, Table
from arknode.devnet.wire import Request, Response
from arknode.protocol import rfq
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import ProtocolError
from arknode.protocol.json_fields import Fields, Json
from arknode.protocol.rfq import Quote, Refusal, State, Status
from arknode.protocol.solver_card import signed_card
from arknode.protocol.tx import TxOut
from arknode.protocol.vhtlc import Contract

_KINDS = (Swap, Sending, rfq.PayRequest, rfq.ReceiveRequest, Quote, Contract, Delay)
_REASONS = ("unsupported_pair", "amount_out_of_range", "invoice_expired", "quote_conflict")
_LONGEST_WAIT = 3_600

log = logging.getLogger(__name__)


class Solver:
    """It has no thread or socket: call `handle`, and `tick` when `next_deadline` has come.

    `servers` answers its requests, so it can face any operator. It plays the emulator too.
    """

    def __init__(
        self,
        name: str,
        secret: bytes,
        lightning: Lightning,
        servers: Handle,
        refill: Callable[[TxOut], object] | None = None,
        directory: Path | None = None,
    ) -> None:
        self.name, self.secret, self._now = name, secret, lightning.now
        self.terms, self.faults = Terms(), Faults()
        self.wallet = Wallet(secret, servers, lightning.now, refill)
        self._lightning = lightning
        self._quoter = Quoter(self.wallet, lightning, secret, self.terms, self.faults)
        self._filler = Filler(self.wallet, lightning, self.faults)
        self._journal = Journal(directory, _KINDS)
        self.swaps: Table[str, Swap] = self._journal.table("swaps")
        self._watched = dict.fromkeys(self.swaps)
        self._looked, self._wait, self._faults_then = self._now(), 0.0, repr(self.faults)

    def close(self) -> None:
        self._journal.close()

    def card(self, url: str | None, relays: Sequence[str] = ()) -> dict[str, Any]:
        terms, coin = self.terms, f"{self._lightning.network}/slip44:1"
        bitcoin = {"name": "Bitcoin", "ticker": "BTC", "decimals": 8}
        market = {
            "base_asset": {"id": f"arkade:{coin}", **bitcoin},
            "quote_asset": {"id": f"bolt11:{coin}", **bitcoin},
            "fee_bps": terms.fee_bps,
            "fee_flat": str(terms.fee_flat),
            "min_base_amount": str(terms.min_receive),
            "max_base_amount": str(terms.max_receive),
            "min_quote_amount": str(terms.min_pay),
            "max_quote_amount": str(terms.max_pay),
        }
        transports: dict[str, object] = {"http": {"url": url}} if url else {}
        if relays:
            transports["nostr"] = {"relays": list(relays)}
        card = {"version": 0, "name": self.name, "transports": transports, "markets": [market]}
        return signed_card(card, self.secret)

    def handle(self, request: Request) -> Response:
        """RFQ over HTTP, with paths from the solver's own root."""
        if self.faults.silent:
            return Response.text("Gateway Timeout", 504)
        match request.method, request.path.split("/"):
            case "POST", ["", "v1", "swap"]:
                reply = self.answer(request.body)
                return Response.json(reply, 422 if reply["type"] == "rfq_refusal" else 201)
            case "GET", ["", "v1", "rfq", rfq_id] if rfq_id in self.swaps:
                return Response.json(self._status(self.swaps[rfq_id]).to_json())
        return Response.json({"error": "not_found"}, 404)

    def answer(self, text: str | bytes) -> Json:
        """The reply to a message, whichever way it came."""
        rfq_id = ""
        try:
            message = Fields.parse(text, "the request")
            rfq_id, request = message.remark("rfq_id"), rfq.read_request(message.values)
            if not isinstance(request, rfq.StatusRequest):
                return self._quote(request).to_json()
            if rfq_id not in self.swaps:
                raise Unquotable("no such swap", "unknown_rfq")
            return self._status(self.swaps[rfq_id]).to_json()
        except ProtocolError as error:
            reason = error.code if error.code in _REASONS else "unsupported_payload"
            details = ("error_code", error.code), ("actual", str(error))
            return Refusal(rfq_id, reason, details).to_json()
        except DevnetError:
            return Refusal(rfq_id, "pricing_unavailable").to_json()

    def wake(self) -> None:
        """Something may have happened to a lockup or an invoice."""
        self._wait = 0.0

    def next_deadline(self) -> float | None:
        """It looks ever less often while nothing happens, and on time for each swap's deadlines."""
        if not self._watched or self.faults.silent:
            return None
        wait = self._wait if repr(self.faults) == self._faults_then else 0
        times = [self._looked + wait]
        for swap in map(self.swaps.__getitem__, self._watched):
            own = (
                swap.updated_at + self.faults.slow,
                swap.quote.valid_until + 1,
                swap.quote.locktime,
            )
            times += (at for at in own if at > self._looked)
        return min(times)

    def tick(self) -> None:
        if not self._watched or self.faults.silent:
            return
        self._looked, self._faults_then = self._now(), repr(self.faults)
        self._wait = min(max(1.0, 4 * self._wait), _LONGEST_WAIT)
        for rfq_id in list(self._watched):
            try:
                self._advance(rfq_id)
            except (DevnetError, ProtocolError) as error:
                log.info("solver %s will try swap %s again: %s", self.name, rfq_id, error)

    def _advance(self, rfq_id: str) -> None:
        swap, seen = self.swaps[rfq_id], set()
        while swap not in seen:  # A transaction that is declined leads back to where it began.
            if not swap.is_watched(self._now()):
                del self._watched[rfq_id]
                return
            seen.add(swap)
            if (after := self._filler.step(swap)) != swap:
                self._put(after)
            if after.state != swap.state:
                self._wait = 0.0  # Another of its swaps may be the payer of this one.
            swap = after

    def _quote(self, request: rfq.Request) -> Quote:
        payment_hash, known = payment_hash_of(request), self.swaps.get(request.rfq_id)
        if known and known.request == request and known.state == State.QUOTED:
            return known.quote
        pays = request.pair == rfq.PAY
        free = (State.REFUSED, State.EXPIRED, State.REFUNDED) if pays else ()
        for swap in self.swaps.values():
            rival = swap.quote.payment_hash == payment_hash and swap.pays == pays
            if (rival or swap is known) and (swap.state not in free or not rival):
                raise Unquotable("that id or payment hash is in use", "quote_conflict")
        quote, contract = self._quoter.quote(request)
        self._put(Swap(request, quote, contract, State.QUOTED.value, self._now()))
        self._watched[request.rfq_id] = None
        return quote

    def _status(self, swap: Swap) -> Status:
        state, preimage = swap.state, swap.preimage
        if swap.pays and state == State.FUNDED and self.faults.lying in ("settled", "refunded"):
            state, preimage = self.faults.lying, sha256(swap.quote.payment_hash)
        settled = state == State.SETTLED
        return Status(
            swap.quote.rfq_id,
            state,
            int(swap.updated_at),
            preimage if settled else None,
            swap.failure,
            refund_txid=swap.txid if state == State.REFUNDED else "",
            claim_txid=swap.txid if settled and swap.pays else "",
        )

    def _put(self, swap: Swap) -> None:
        self.swaps.put(swap.quote.rfq_id, swap)
        self._journal.commit()
