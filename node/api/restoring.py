"""The commands that find a wallet's coins from its words alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from arknode.api import inputs
from arknode.api.core import Core
from arknode.api.views import Json, as_json
from arknode.messages.errors import InvalidInput, OperationFailed, Timeout
from arknode.messages.restore import DEFAULT_GAP, RESTORER, Phase, Restoration, Restore
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.protocol.delay import Delay
from arknode.storage.receiver import INCOMING
from arknode.storage.runtime import STATES
from arknode.storage.txn import View

MAX_GAP = 100_000
MAX_DELAYS = 16


@dataclass(frozen=True, slots=True)
class Scan:
    """How far a restore has come."""

    phase: Phase
    checked: int
    """Key indexes asked about, over all epochs."""
    used: int
    """Addresses that have been paid."""
    unverified: int
    """Coins that have been found and not yet taken in."""
    problem: Problem | None

    @property
    def complete(self) -> bool:
        return self.phase is Phase.COMPLETE

    def as_json(self) -> Json:
        return {**as_json(self), "complete": self.complete}


class Restoring(Core):
    def restore(
        self,
        gap: int | None = None,
        *,
        delays: Iterable[int] = (),
        progress: Callable[[Scan], object] | None = None,
        timeout: float | None = None,
    ) -> Scan:
        """Search the keys for coins and history, until `gap` addresses in a row are unused.

        `delays` are exit or boarding delays that the operator had earlier, as its API gave them.
        Raises `OperationFailed` if the scan is stuck, and `Timeout` if it stands still for that
        long. Either way it is stored, and the node goes on with it.
        """
        scope = _scope(DEFAULT_GAP if gap is None else gap, delays)
        self._catch_up(WALLET, CheckTerms(), timeout)  # It may name signers that are new to us.
        self._link.ask(RESTORER, scope)
        scan: Scan | None = None
        while not (scan and scan.complete):
            if not self._link.wait(lambda view, last=scan: _scan(view) != last, timeout):  # type: ignore[misc]
                raise Timeout("scan incomplete: it is still running")
            with self._link.store.read() as view:
                scan = _scan(view)
            if progress:
                progress(scan)
            if scan.problem:
                raise OperationFailed(f"scan incomplete: {scan.problem.message}", "scan_incomplete")
        if not self._link.wait(self._is_quiet, timeout):
            raise Timeout("the scan is complete, and the node is still at work")
        return scan


def _scope(gap: int, delays: Iterable[int]) -> Restore:
    if type(gap) is not int or not 1 <= gap <= MAX_GAP:
        raise InvalidInput(f"the gap is a whole number from 1 to {MAX_GAP}")
    given = list(delays) if isinstance(delays, Iterable) else [delays]
    if len(given) > MAX_DELAYS or not all(type(delay) is int and delay > 0 for delay in given):
        raise InvalidInput(f"give at most {MAX_DELAYS} delays, each a whole number above zero")
    with inputs.parsing():
        return Restore(gap, tuple(map(Delay.from_api, dict.fromkeys(given))))


def _scan(view: View) -> Scan:
    state = STATES.need(view, RESTORER)
    assert isinstance(state, Restoration)
    return Scan(state.phase, state.checked, state.used, INCOMING.count(view), state.problem)
