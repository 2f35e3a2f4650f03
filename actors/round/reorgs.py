"""Taking back a round whose commitment has left the chain."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.books.holdings import receipt_id
from arknode.actors.round import attempts
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.errors import Refused
from arknode.messages.round import Attempt, Phase, Round
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Fatal, ForfeitUndone, Withdraw
from arknode.storage import coins
from arknode.storage.actions import OPEN


def undo(turn: Turn, round: Round, attempt: Attempt, for_good: bool) -> Round:
    """If its outputs are in use it stands, with their heirs held, until it can never confirm."""
    txn = turn.txn
    pairs = zip(attempt.outpoints, attempt.outputs, strict=True)
    ours = {at: output for at, output in pairs if coins.is_known(txn, at)}
    kept = [at for at, output in ours.items() if not output.payment]
    if len(kept) < len(ours) and not for_good:
        return round  # A payment to ourselves has a receipt, which the manager reopens.
    try:
        used = ledger.relay(turn, kept, Withdraw(), whole=not for_good).errors
    except Refused:
        return round
    if used:
        _write_off(turn, attempt.txid, sum(ours[at].amount for at in used))
    ledger.relay(turn, (coin.outpoint for coin in round.forfeits), ForfeitUndone(attempt.txid))
    for package in round.packages:
        for deposit in package.deposits:
            utxos.revive(txn, deposit.outpoint, package.action)
        action = ledger.get(txn, package.action)
        ledger.reopen(turn, action, f"commitment {attempt.txid} to confirm again after a reorg")
    round = attempts.claim(turn, round, attempt.outpoints)
    return replace(round, phase=Phase.WAITING, adopted="", retries=0)


def _write_off(turn: Turn, txid: str, used: int) -> None:
    """What was made of its outputs is void, and the round's inputs come back in its place."""
    heirs = {
        coin.vtxo.outpoint: coin.vtxo.amount
        for coin in coins.VTXOS.values(turn.txn)
        if txid in coin.vtxo.commitments and not OPEN.has(turn.txn, receipt_id(coin.vtxo.outpoint))
    }
    note = f"commitment {txid} can never confirm, so payments made from its coins are void"
    ledger.relay(turn, heirs, Fatal(note))
    void = tuple(at for at in heirs if not coins.VTXOS.has(turn.txn, at))
    action = Action(turn.fresh_id(), Kind.RETURN, int(turn.now), stage=Stage.COMMITTED, note=note)
    amount = used - sum(heirs[at] for at in void)
    ledger.finish(turn, replace(action, amount=amount, inputs=void, txid=txid))
    ledger.warn(turn, Problem("commitment_dead", note), void[:100])
