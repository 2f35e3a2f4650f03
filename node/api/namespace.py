"""The base of a group of calls that hangs from a node, such as `node.invoices`."""

from __future__ import annotations

from arknode.api.awaitables import Awaitables
from arknode.api.inspection import Inspection


class Namespace:
    def __init__(self, wallet: Inspection) -> None:
        self._wallet, self._link = wallet, wallet._link

    @property
    def _closed(self) -> bool:
        return self._wallet._closed

    @property
    def aio(self) -> Awaitables:
        """The same methods for asyncio."""
        return Awaitables(self)
