"""How final one coin is, by what the store knows of it and of the chain. Nothing here writes."""

from __future__ import annotations

from arknode.actors.policy import Policy
from arknode.messages.actions import Finality
from arknode.messages.coins import Coin, Failed, Forfeited, Spent, UnilateralExit, Utxo
from arknode.messages.frozen import replace
from arknode.messages.receipts import Carrier
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import COMMITMENTS, SPENT_BEFORE_RESTORE
from arknode.storage.balance import expiry_time
from arknode.storage.coins import ENDED_UTXOS, UTXOS, find_coin
from arknode.storage.exits import find_job
from arknode.storage.receipts import CARRIERS
from arknode.storage.scanner import HALT, OWED, TRANSACTIONS_TOPIC, UNLEARNT
from arknode.storage.txn import View
from arknode.storage.wallet import EVENTUALITIES, tip_height

EACH_BLOCK = 0
_WEAKEST_FIRST = (
    Finality.LOST,
    Finality.UNCONFIRMED,
    Finality.EXPIRED,
    Finality.PRECONFIRMED,
    Finality.CONFIRMED,
    Finality.SETTLED,
)


def judge(view: View, at: Outpoint, old: Carrier, now: float, policy: Policy) -> Carrier | None:
    """How it stands now; None once it is settled for good."""
    if old.spent_by:
        heirs = [heir.finality for heir in CARRIERS.values(view, f"{old.spent_by}:")]
        return _as(old, min(heirs, key=_WEAKEST_FIRST.index), None) if heirs else None
    if coin := find_coin(view, at):
        return _vtxo(view, coin, old, now, policy)
    if utxo := UTXOS.get(view, at) or ENDED_UTXOS.get(view, at):
        return _utxo(view, utxo, old, policy)
    # A reorg has taken it away. If it comes back, so does its receipt, which has it judged.
    return None if SPENT_BEFORE_RESTORE.has(view, at) else _as(old, Finality.UNCONFIRMED, None)


def _as(old: Carrier, finality: Finality, due: int | None = EACH_BLOCK) -> Carrier:
    return replace(old, finality=finality, due=due)


def _vtxo(view: View, coin: Coin, old: Carrier, now: float, policy: Policy) -> Carrier | None:
    vtxo = coin.vtxo
    match coin.state:
        case Forfeited(commitment):
            return _in_batch(view, commitment, old, Finality.PRECONFIRMED, policy)
        case Spent():
            return _as(old, old.finality)  # Its change has yet to be verified.
    if old.void or isinstance(coin.state, Failed) or _is_cut_off(view, coin):
        return _as(old, Finality.LOST, None)
    if vtxo.unconfirmed:
        return _as(old, Finality.UNCONFIRMED, None)
    if isinstance(coin.state, UnilateralExit):
        return _as(old, Finality.PRECONFIRMED if vtxo.preconfirmed else Finality.CONFIRMED)
    if vtxo.swept or 0 < vtxo.expires_at <= expiry_time(view, now):
        return _as(old, Finality.EXPIRED, None)
    if vtxo.preconfirmed:
        return _as(
            old, Finality.PRECONFIRMED, EACH_BLOCK if vtxo.counts_blocks else vtxo.expires_at
        )
    return _in_batch(view, vtxo.commitments[0], old, Finality.UNCONFIRMED, policy)


def _is_cut_off(view: View, coin: Coin) -> bool:
    """Its exit has found an ancestor spent by another transaction."""
    job = find_job(view, coin.vtxo.outpoint)
    return bool(job and job.problem and job.problem.code == "rival_spend")


def _in_batch(
    view: View, txid: str, old: Carrier, unmined: Finality, policy: Policy
) -> Carrier | None:
    known = COMMITMENTS.get(view, txid)
    if known is None:
        return None  # It was forfeited for an on-chain payment outside any batch.
    if known.block is None:
        return _as(old, unmined)
    unanswered = UNLEARNT.has(view, TRANSACTIONS_TOPIC) and not EVENTUALITIES.is_empty(view, txid)
    return _by_depth(view, known.block.height, unanswered, old, policy.settle_confirmations, policy)


def _utxo(view: View, utxo: Utxo, old: Carrier, policy: Policy) -> Carrier | None:
    if utxo.block is None and UTXOS.has(view, utxo.outpoint):
        return replace(_as(old, Finality.UNCONFIRMED), height=0)
    if utxo.block is None:
        old = replace(old, height=old.height or tip_height(view))
    height = utxo.block.height if utxo.block else old.height
    # Its payer can replace it after a reorg, so it waits until it is final.
    needed = max(policy.settle_confirmations, policy.final_confirmations)
    return _by_depth(view, height, OWED.has(view, utxo.lock.script.hex()), old, needed, policy)


def _by_depth(
    view: View, height: int, unanswered: bool, old: Carrier, needed: int, policy: Policy
) -> Carrier | None:
    """New blocks count only if the chain source has also said that it is still in its own."""
    in_doubt = unanswered or HALT.has(view, "")
    if in_doubt and old.finality is Finality.SETTLED:
        return _as(old, Finality.SETTLED)
    depth = 1 if in_doubt else max(1, tip_height(view) - height + 1)
    if depth >= max(needed, policy.final_confirmations):
        return None
    return _as(old, Finality.SETTLED if depth >= needed else Finality.CONFIRMED)
