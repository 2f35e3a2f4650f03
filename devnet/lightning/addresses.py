"""An LNURL server: every name at the devnet's host is a Lightning address of the outside node."""

from __future__ import annotations

import json
from dataclasses import dataclass

from arknode.devnet.lightning.network import Lightning
from arknode.devnet.wire import Request, Response
from arknode.protocol.encoding import sha256


@dataclass(slots=True)
class Addresses:
    lightning: Lightning
    least: int = 1
    most: int = 10_000_000
    extra: int = 0
    """A fault: each invoice is for this many sats more than were asked."""
    loose: bool = False
    """Its invoices do not commit to the metadata."""
    issued: int = 0

    def offer(self, request: Request, name: str) -> Response:
        host = request.headers.get("host", "payee.example")  # Simulated requests name none.
        scheme = "http" if host.partition(":")[0] in ("127.0.0.1", "localhost") else "https"
        return Response.json(
            {
                "tag": "payRequest",
                "callback": f"{scheme}://{host}/lnurlp/invoice?name={name}",
                "minSendable": self.least * 1000,
                "maxSendable": self.most * 1000,
                "metadata": _metadata(name),
            }
        )

    def invoice(self, request: Request) -> Response:
        query = dict(request.query)
        amount, name = query.get("amount", ""), query.get("name", "")
        sats = int(amount) // 1000 if amount.isdecimal() and len(amount) < 20 else 0
        if not self.least <= sats <= self.most:
            return Response.json({"status": "ERROR", "reason": "that amount is not accepted"})
        self.issued += 1
        commitment = None if self.loose else sha256(_metadata(name).encode())
        invoice = self.lightning.invoice(sats + self.extra, description_hash=commitment)
        return Response.json({"pr": invoice, "routes": []})


def _metadata(name: str) -> str:
    return json.dumps([["text/plain", f"Pay {name}"]])
