"""What a restore asks of a delegate's server. `env.service(DelegateKeys)` gives the port."""

from __future__ import annotations

from typing import Protocol


class DelegateKeys(Protocol):
    def key_at(self, url: str) -> bytes:
        """The x-only key that it has today. A wrong one only makes the search fruitless."""
