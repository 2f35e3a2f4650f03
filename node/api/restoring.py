"""The commands that find a wallet's coins from its words alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from arknode.api import inputs
from arknode.api.delegate_keys import keys_of
from arknode.api.errands import Errands
from arknode.api.views import Json, as_json
from arknode.messages.errors import InvalidInput, OperationFailed, Timeout
from arknode.messages.restore import (
    DEFAULT_GAP,
    RESTORER,
    AskDelegateKey,
    DelegateKey,
    Phase,
    Restoration,
    Restore,
)
from arknode.messages.runtime import Problem
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.protocol.delay import Delay
from arknode.protocol.network import Network
from arknode.storage.receiver import INCOMING
from arknode.storage.runtime import STATES
from arknode.storage.txn import View

MAX_GAP = 100_000
MAX_DELAYS = 16
OFFICIAL_DELEGATES = {
    Network.BITCOIN: "https://delegate.arkade.money",
    Network.MUTINYNET: "https://delegator.mutinynet.arkade.sh",
}
"""Only ever suggested: no server is asked that the user has not named."""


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
    advice: tuple[str, ...] = ()
    """What else to try, if it is complete and the wallet is empty."""

    @property
    def complete(self) -> bool:
        return self.phase is Phase.COMPLETE

    def as_json(self) -> Json:
        return {**as_json(self), "complete": self.complete}


class Restoring(Errands):
    def restore(
        self,
        gap: int | None = None,
        *,
        delays: Iterable[int] = (),
        progress: Callable[[Scan], object] | None = None,
        timeout: float | None = None,
        delegates: Iterable[str] = (),
    ) -> Scan:
        """Search the keys for coins and history, until `gap` addresses in a row are unused.

        `delays` are exit or boarding delays that the operator had earlier, as its API gave them.
        `delegates` are those that the wallet has had, each a key in hex or a URL to ask for it.
        Their keys are kept for every later scan, and no coin is delegated to them.
        Raises `OperationFailed` if the scan is stuck, and `Timeout` if it stands still for that
        long. Either way it is stored, and the node goes on with it.
        """
        scope = _scope(DEFAULT_GAP if gap is None else gap, delays)
        keys = keys_of(delegates, lambda url: self._query(AskDelegateKey(url), DelegateKey).key)
        self._catch_up(WALLET, CheckTerms(), timeout)  # It may name signers that are new to us.
        self._link.ask(RESTORER, replace(scope, delegates=keys))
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
        if self.balance().total:
            return scan
        return replace(scan, advice=_advice(self.network, bool(self.restore_delegates())))


def _advice(network: Network, has_delegates: bool) -> tuple[str, ...]:
    official = OFFICIAL_DELEGATES.get(network, "KEY_OR_URL")
    return (
        "A delegate may have had another key then: give that one, in hex, with --delegate."
        if has_delegates
        else f"The official Arkade wallet delegates by default: try `--delegate {official}`.",
        "Check the operator's URL and the BIP39 passphrase: any other opens an empty wallet.",
        "After a long run of unpaid addresses, raise --gap.",
        "If the operator has changed its exit or boarding delay, give the old one with --delay.",
    )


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
