"""Reading how delegation stands, which needs no running node."""

from __future__ import annotations

from arknode.api.delegation_views import DelegationRequest, DelegationStatus
from arknode.api.guard import guarded
from arknode.api.namespace import Namespace
from arknode.storage.delegation import MANDATES


class DelegationReader(Namespace):
    @guarded
    def status(self) -> DelegationStatus:
        """The delegate, how much it covers, and how long the wallet may stay off."""
        now = self._link.now()
        with self._link.store.read() as view:
            return DelegationStatus.of(view, now)

    @guarded
    def requests(self) -> list[DelegationRequest]:
        """Those whose coins are all unspent, the first to fall due first."""
        with self._link.store.read() as view:
            found = map(DelegationRequest.of, MANDATES.values(view))
            return sorted(found, key=lambda request: (request.valid_at, request.coins))
