"""Raising the fee of a transaction that waits in the mempool, by a replacement or by a child."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from .address import dust_limit
from .errors import ProtocolError
from .exit import MAX_CHILD_VSIZE, Paid, outbidding
from .onchain import Coin, Draft, check_dust, fee_at, fund
from .tx import TRUC_VERSION, TxOut

FeeFor = Callable[[int], int]
"""The fee that a transaction of that size must pay."""


@dataclass(frozen=True, slots=True)
class Unconfirmed:
    fee: int
    vsize: int
    version: int
    parents: tuple[str, ...]
    """Those that are unconfirmed too."""


@dataclass(frozen=True, slots=True)
class Family:
    """A transaction among its unconfirmed relatives, which is how miners and relays judge it."""

    txid: str
    members: dict[str, Unconfirmed]
    """It and its ancestors. Empty if it is in a block, or nowhere."""
    descendants: Paid | None = None

    def rate_of(self, txid: str) -> float:
        """A parent that pays less holds it back, and one that pays more does not help it."""
        alone, package = self.members[txid], _package(self.members, txid).values()
        together = sum(each.fee for each in package) / sum(each.vsize for each in package)
        return min(alone.fee / alone.vsize, together)

    def replacement_fee(self, rate: float) -> FeeFor:
        old = self.members[self.txid]
        ancestors = {txid: each for txid, each in self.members.items() if txid != self.txid}
        owed = _shortfall(ancestors, rate)
        evicted = self.descendants.fee if self.descendants else 0
        return lambda vsize: max(
            fee_at(rate, vsize) + owed, outbidding(Paid(old.fee, old.vsize), vsize) + evicted
        )

    def child(self, coin: Coin, spare: Iterable[Coin], script: bytes, rate: float) -> Draft:
        """Spend one of its outputs to `script`. The `spare` coins must be confirmed."""
        parent, owed = self.members[self.txid], _shortfall(self.members, rate)
        is_truc = parent.version == TRUC_VERSION
        if is_truc and parent.parents:
            message = f"{self.txid} is version 3 and has an unconfirmed parent"
            raise ProtocolError(f"{message}, so nodes relay no child of it", "cannot_bump")
        sibling = self.descendants if is_truc else None  # Version 3 allows one child.

        def fee_for(vsize: int) -> int:
            return max(fee_at(rate, vsize) + owed, outbidding(sibling, vsize))

        bare = Draft((coin,), (), None, TRUC_VERSION if is_truc else 2)
        return paid_from_change(bare, spare, script, fee_for)


def paid_from_change(
    draft: Draft, spare: Iterable[Coin], change_script: bytes, fee_for: FeeFor
) -> Draft:
    """Keep every coin and output of the draft. Spare coins join only if the change is too small."""
    blank = replace(draft, outputs=(*draft.outputs, TxOut(0, change_script)))
    if (change := blank.fee - fee_for(blank.vsize)) >= dust_limit(change_script):
        outputs = (*draft.outputs, TxOut(change, change_script))
        return replace(draft, outputs=outputs, change=len(draft.outputs))
    if draft.outputs and draft.fee >= fee_for(draft.vsize):
        return draft
    funded = fund(draft, spare, change_script, fee_for)
    if funded.version == TRUC_VERSION and funded.vsize > MAX_CHILD_VSIZE:
        raise ProtocolError("the fee takes more coins than a version 3 child holds", "too_large")
    return funded


def paid_by_payee(draft: Draft, fee_for: FeeFor) -> Draft:
    """The first output is whatever the fee leaves."""
    rest, *others = draft.outputs
    amount = rest.amount + draft.fee - fee_for(draft.vsize)
    check_dust(max(0, amount), rest.script)
    return replace(draft, outputs=(TxOut(amount, rest.script), *others))


def _package(members: Mapping[str, Unconfirmed], txid: str) -> dict[str, Unconfirmed]:
    found, waiting = dict[str, Unconfirmed](), [txid]
    while waiting:
        if (each := waiting.pop()) in members and each not in found:
            found[each] = members[each]
            waiting += members[each].parents
    return found


def _shortfall(members: Mapping[str, Unconfirmed], rate: float) -> int:
    """What a child must add for them. Those that pay their way are mined without it."""

    def owed(some: Mapping[str, Unconfirmed]) -> int:
        paid = sum(each.fee for each in some.values())
        return fee_at(rate, sum(each.vsize for each in some.values())) - paid

    for package in (_package(members, txid) for txid in members):
        if owed(package) <= 0:
            return _shortfall({id: each for id, each in members.items() if id not in package}, rate)
    return max(0, owed(members))
