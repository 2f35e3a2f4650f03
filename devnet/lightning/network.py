"""Lightning as a swap sees it: real invoices, and payments that are held, settled or failed.

It has no channels and no routes. Everybody but the solvers is one outside node.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.journal import Journal, Table
from arknode.protocol import bolt11
from arknode.protocol.encoding import sha256
from arknode.protocol.network import Network
from arknode.protocol.tx import MAX_MONEY


@dataclass(frozen=True, slots=True)
class Payment:
    """What became of an invoice. Only a solver's is ever `held`: paid, and not yet settled."""

    invoice: str
    state: Literal["open", "held", "settled", "failed"] = "open"
    preimage: bytes | None = None
    """Known to the payer once it is settled."""
    attempts: int = 0
    """How often a payment reached it. More than one means that somebody tried to pay twice."""


class Lightning:
    def __init__(
        self,
        now: Callable[[], float],
        secret: bytes,
        network: Network = Network.REGTEST,
        directory: Path | None = None,
    ) -> None:
        self.now, self.network, self._secret = now, network, secret
        self.on_held: Callable[[], None] = lambda: None
        self._journal = Journal(directory, [Payment])
        self.payments: Table[str, Payment] = self._journal.table("payments")
        """By invoice, as two solvers may each issue one for the same hash."""

    def close(self) -> None:
        self._journal.close()

    def invoice(self, sats: int | None, description: str = "", **fields: Any) -> str:
        """An invoice of the outside node. `fields` are those of `Bolt11`, such as `expiry`."""
        if sats is not None and not 0 < sats <= MAX_MONEY:
            raise DevnetError("an invoice is for at least one sat, and no more than exist")
        serial = f"{len(self.payments)} {self.now()}".encode()
        payment_hash = sha256(self._preimage(secret := sha256(self._secret + serial)))
        fields |= {"description": description, "payment_secret": secret}
        return self.hold_invoice(payment_hash, sats, self._secret, **fields)

    def hold_invoice(
        self, payment_hash: bytes, sats: int | None, node: bytes, **fields: Any
    ) -> str:
        """An invoice signed with the secret `node`, which need not know the preimage."""
        msat, currency = sats and sats * 1000, bolt11.currency(self.network)
        plain = bolt11.Bolt11(currency, msat, int(self.now()), payment_hash, sha256(payment_hash))
        text = bolt11.encode(replace(plain, **fields), node)
        self._put(Payment(text))
        return text

    def payment(self, invoice: str) -> Payment:
        found = self.payments.get(bolt11.bare(invoice).lower())
        if found is None:
            bolt11.decode(invoice)  # It says more of a text that is no invoice at all.
            raise DevnetError("no node of this network issued that invoice")
        return found

    def pay(self, invoice: str) -> Payment:
        """Pay it, or raise `DevnetError` as a wallet would fail."""
        found, decoded = self.payment(invoice), bolt11.decode(invoice)
        found = self._put(replace(found, attempts=found.attempts + 1))
        if found.state in ("held", "settled"):
            raise DevnetError("that invoice is already paid")
        if found.state == "failed" or self.now() >= decoded.expires_at:
            raise DevnetError("that invoice has expired or was cancelled")
        self._put(replace(found, state="held"))
        self.on_held()
        return self.settle(invoice, self._preimage(decoded.payment_secret))

    def settle(self, invoice: str, preimage: bytes) -> Payment:
        """A wrong preimage changes nothing."""
        found = self.payment(invoice)
        if found.state != "held" or sha256(preimage) != bolt11.decode(invoice).payment_hash:
            return found
        return self._put(replace(found, state="settled", preimage=preimage))

    def cancel(self, invoice: str) -> None:
        """Whatever was held goes back to its payer."""
        if (found := self.payment(invoice)).state != "settled":
            self._put(replace(found, state="failed"))

    def _preimage(self, payment_secret: bytes) -> bytes:
        return sha256(self._secret + payment_secret)

    def _put(self, payment: Payment) -> Payment:
        self.payments.put(payment.invoice, payment)
        self._journal.commit()
        return payment
