"""What an owner asks of a delegate's server. `env.service(Delegates)` gives the port.

Every call is bounded in time and size. It raises `Unreachable` when no usable answer came, so that
a request may have been taken, and `Refused` or `InvalidInput` when the server said no or cannot be
asked. The server is a stranger: its answers are parsed, and prove nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from arknode.protocol.delegation import DelegateInfo, Request
    from arknode.protocol.psbt import Psbt


class Delegates(Protocol):
    def info(self, url: str) -> DelegateInfo: ...

    def submit(self, url: str, request: Request) -> None:
        """Sending the same request again changes nothing."""

    def branch(self, url: str, request: str, commitment: str) -> tuple[list[Psbt], list[Psbt]]:
        """What it kept of that batch: the request's branch, leaf last, and the connectors.

        Both are empty if it has none. Only this project's server keeps any.
        """
