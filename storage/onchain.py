"""Our on-chain transactions that are not final yet, and when a deposit can be taken back."""

from __future__ import annotations

from arknode.messages.actions import Kind
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause
from arknode.messages.onchain import FOREIGN, ONCHAIN, Broadcast, Phase, Spend, Version
from arknode.messages.scanner import Fate, TxNews
from arknode.storage.actions import ACTIONS
from arknode.storage.coins import UTXOS
from arknode.storage.exits import fee_coins
from arknode.storage.txn import Index, Table, Txn, View
from arknode.storage.wallet import EVENTUALITIES, TIP

SPENDS = Table("spend", Spend)  # By action id.
SPEND_OF = Index("spend_of")  # The txid of each version, to its action.
IN_PHASE = Index("spend_phase")  # "phase action".
_UNCONFIRMED = (Phase.SIGNING, Phase.STAGED, Phase.QUEUED, Phase.TRIED, Phase.ACCEPTED)


def put_spend(txn: Txn, spend: Spend) -> None:
    remove_spend(txn, spend.action)
    SPENDS.put(txn, spend.action, spend)
    IN_PHASE.put(txn, f"{spend.phase} {spend.action}")
    for txid in spend.txids:
        SPEND_OF.put(txn, txid, spend.action)


def remove_spend(txn: Txn, action: str) -> None:
    if old := SPENDS.get(txn, action):
        SPENDS.delete(txn, action)
        IN_PHASE.delete(txn, f"{old.phase} {action}")
        for txid in old.txids:
            SPEND_OF.delete(txn, txid)


def spend_with_version(view: View, txid: str) -> Spend | None:
    action = SPEND_OF.get(view, txid)
    return SPENDS.need(view, action) if action else None


def spend_with(view: View, txid: str) -> Spend | None:
    """Only if that is the version on the books."""
    spend = spend_with_version(view, txid)
    return spend if spend and spend.txid == txid else None


def spends_in(view: View, phase: Phase) -> list[Spend]:
    return [SPENDS.need(view, key.partition(" ")[2]) for key in IN_PHASE.keys(view, f"{phase} ")]


def last_seen(view: View, spend: Spend) -> tuple[Version, TxNews] | None:
    """Another version that the scanner has found in the mempool or a block."""
    for version in reversed(spend.versions):
        watched = EVENTUALITIES.get(view, f"{version.txid} {ONCHAIN}")
        if watched and watched.fate is not Fate.UNSEEN:
            return version, TxNews(version.txid, watched.fate, watched.block)
    return None


def left_to_user(view: View) -> list[Spend]:
    """Spends that the node cannot get into a block until its user signs, approves or sends them."""
    handed_out = (*spends_in(view, Phase.STAGED), *spends_in(view, Phase.INTERNAL))
    spends = [spend for spend in handed_out if not last_seen(view, spend)]
    for spend in spends_in(view, Phase.SIGNING):
        problem = ACTIONS.need(view, spend.action).problem
        if problem and problem.code == Cause.AWAITING_APPROVAL:
            spends.append(spend)
    return spends


def reclaimable(view: View) -> dict[str, int]:
    """Unsigned spends that wait for the user, with the sats that each keeps from paying fees."""
    held = {
        spend.action: sum(utxo.amount for utxo in spend.coins if _could_pay(view, utxo))
        for spend in left_to_user(view)
        if spend.phase is not Phase.INTERNAL and not spend.versions
        if ACTIONS.need(view, spend.action).kind is not Kind.RETURN  # That coin is its sender's.
    }
    return {action: sats for action, sats in held.items() if sats}


def cancellable(view: View) -> dict[str, int]:
    """Signed spends that nobody has sent, with the sats that a rival of each would bring back."""
    unsent = {spend.txid: spend for spend in left_to_user(view)}
    return {
        spend.action: sum(utxo.amount for utxo in spend.coins)
        for spend in unsent.values()
        if spend.phase is Phase.INTERNAL and spend.broadcast is Broadcast.NEVER
        if not (spend.order.use_reserve or is_built_on(view, spend))
        if not any(utxo.outpoint.txid in unsent for utxo in spend.coins)
    }


def is_built_on(view: View, spend: Spend) -> bool:
    made = (UTXOS.get(view, utxo.outpoint) for utxo in spend.own)
    return spend.promoted and not all(utxo and not utxo.holder for utxo in made)


def _could_pay(view: View, utxo: Utxo) -> bool:
    is_plain = utxo.lock.purpose is Purpose.ONCHAIN and utxo.lock.key != FOREIGN
    return is_plain and UTXOS.has(view, utxo.outpoint)


def awaited_coins(view: View) -> list[Utxo]:
    """On-chain coins that only a block is missing for, with no step left to the user."""
    spends = [spend for phase in _UNCONFIRMED for spend in spends_in(view, phase)]
    coins = [utxo for utxo in fee_coins(view) if not utxo.block]
    for spend in spends:
        if not spend.promoted:
            coins += (utxo for utxo in spend.own if utxo.lock.purpose is Purpose.ONCHAIN)
    held_up = _with_descendants({spend.txid for spend in left_to_user(view)}, spends)
    return [utxo for utxo in coins if utxo.outpoint.txid not in held_up]


def _with_descendants(txids: set[str], spends: list[Spend]) -> set[str]:
    found = txids
    while found:
        children = (s for s in spends if any(utxo.outpoint.txid in found for utxo in s.coins))
        found = {spend.txid for spend in children} - txids
        txids = txids | found
    return txids


def fee_funds(view: View) -> list[Utxo]:
    """All that exits can count on: confirmed coins, and those that a bump can get confirmed."""
    return [utxo for utxo in fee_coins(view) if utxo.block] + awaited_coins(view)


def is_mature(view: View, utxo: Utxo) -> bool:
    """Whether the next block may spend a deposit by its exit leaf. Only the chain's time counts.

    Consensus counts seconds from the median time before the deposit's block. That block's own
    time is always later, so this is never early.
    """
    tip, block, delay = TIP.get(view), utxo.block, utxo.lock.delay
    if tip is None or block is None or delay is None:
        return False
    if delay.in_seconds:
        return tip.header.median_time >= block.time + delay.value
    return tip.header.block.height + 1 >= block.height + delay.value
