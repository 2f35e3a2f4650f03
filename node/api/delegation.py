"""Choosing a delegate, which renews coins while the wallet is off, and leaving it."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.delegation.flow import FLOW
from arknode.api import inputs
from arknode.api.delegation_reader import DelegationReader
from arknode.api.delegation_views import DelegationStatus
from arknode.api.errands import Errands
from arknode.api.guard import guarded
from arknode.api.inputs import Amount
from arknode.messages.codec import Record
from arknode.messages.delegation import DELEGATION, AskDelegate, Delegate, Hurry, Stop, Use
from arknode.messages.errors import Refused
from arknode.protocol.vtxo_script import parse_delegate_key

WAIT_SECONDS = 60


class Delegation(DelegationReader):
    """Each call stores its change, and then waits up to a minute for the coins to follow."""

    _wallet: Errands

    @guarded
    def use(
        self,
        url: str,
        *,
        key: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> DelegationStatus:
        """Pin the delegate at that URL, move the coins to its scripts and keep them delegated.

        Together with the operator it could take them. With `key`, it must have that key. Its
        fee may later rise to `max_fee`, which is by default what it asks now.
        """
        cap = None if max_fee is None else inputs.sats(max_fee, "a fee cap", least=0)
        with inputs.parsing():
            wanted = None if key is None else parse_delegate_key(inputs.text(key, "a key"))
        url = inputs.text(url, "a delegate's URL").strip().rstrip("/")
        self._wallet._await_reconciling()
        found = self._wallet._query(AskDelegate(url), Delegate)
        if wanted not in (None, found.key[1:]):
            raise Refused(f"the delegate at {url} has another key, {found.key.hex()}", "wrong_key")
        if not dry_run:
            return self._after(Use(found, cap))
        cap = found.fee if cap is None else cap
        return replace(self.status(), url=url, key=found.key.hex(), fee=found.fee, max_fee=cap)

    @guarded
    def flush(self) -> DelegationStatus:
        """Delegate now the coins that wait. A node does so within minutes, and when it closes."""
        return self._after(Hurry())

    @guarded
    def stop(self) -> DelegationStatus:
        """Delegate no more, and move the delegated coins, as only that voids what was signed."""
        return self._after(Stop())

    def _after(self, request: Record) -> DelegationStatus:
        self._link.ask(DELEGATION, request)
        self._link.wait(lambda view: not FLOW.closer(view), WAIT_SECONDS)
        return self.status()
