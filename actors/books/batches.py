"""Giving coins up to a confirmed commitment, and taking that back after a reorg."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.books.holdings import receipt_id
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.coins import UnilateralExit
from arknode.messages.errors import Refused
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.vtxo import Fatal, ForfeitConfirmed, Release, ReserveForfeit, Withdraw
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import OPEN
from arknode.storage.assets import moves


def give_up(turn: Turn, outpoints: Sequence[Outpoint], action: str, commitment: str) -> None:
    """Whoever holds them by now. If a reorg returns one, it must return to this action."""
    for outpoint in outpoints:
        coin = coins.VTXOS.need(turn.txn, outpoint)
        if coin.holder != action and not isinstance(coin.state, UnilateralExit):
            ledger.relay(turn, [outpoint], Release(coin.holder))
            ledger.relay(turn, [outpoint], ReserveForfeit(action))
    ledger.relay(turn, outpoints, ForfeitConfirmed(commitment, waived=True))


def withdraw(turn: Turn, made: Mapping[Outpoint, int], news: TxNews) -> bool:
    """The coins of a commitment that has left the chain. False, and none goes, if one is in use.

    Once it can never confirm, those in use are written off instead.
    """
    try:
        used = ledger.relay(turn, made, Withdraw(), whole=news.fate is not Fate.DEAD).errors
    except Refused:
        return False
    if used:
        _write_off(turn, news.txid, {at: made[at] for at in used})
    return True


def _write_off(turn: Turn, txid: str, used: Mapping[Outpoint, int]) -> None:
    """What was made of its outputs is void, and its inputs come back in its place."""
    heirs = {
        coin.vtxo.outpoint: coin.vtxo
        for coin in coins.VTXOS.values(turn.txn)
        if txid in coin.vtxo.commitments and not OPEN.has(turn.txn, receipt_id(coin.vtxo.outpoint))
    }
    note = f"commitment {txid} can never confirm, so payments made from its coins are void"
    ledger.relay(turn, heirs, Fatal(note))
    void = tuple(at for at in heirs if not coins.VTXOS.has(turn.txn, at))
    action = Action(turn.fresh_id(), Kind.RETURN, int(turn.now), stage=Stage.COMMITTED, note=note)
    amount = sum(used.values()) - sum(heirs[at].amount for at in void)
    back = (coin.vtxo for at in used if (coin := coins.find_coin(turn.txn, at)))
    assets = moves(turn.txn, back, (heirs[at] for at in void))
    ledger.finish(turn, replace(action, amount=amount, inputs=void, txid=txid, assets=assets))
    ledger.warn(turn, Problem("commitment_dead", note), void[:100])
