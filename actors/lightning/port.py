"""What swaps ask of servers other than the operator. `env.service(Port)` gives each port.

Every call is bounded in time and size. It raises `Unreachable`, naming the server or relay, when no
usable answer came, and `Refused` or `InvalidInput` when asking again would not help.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

Json = Mapping[str, Any]


class Solvers(Protocol):
    def card(self, url: str) -> str:
        """The JSON text at a URL that the user gave. The caller verifies it."""

    def ask(self, card: str, message: Json) -> Json | None:
        """Send an `rfq_request` or `rfq_status_request` to the solver with this card, in JSON.

        Gives its quote, status or refusal as it came, or None if it does not know that `rfq_id`.
        """


class Addresses(Protocol):
    def invoice(self, destination: str, sats: int, *, allow_private: bool = False) -> str:
        """The BOLT 11 invoice that a Lightning address or LNURL gives. The caller checks it.

        Without `allow_private`, only HTTPS servers at public addresses are asked.
        """
