"""A spend that was replaced: several transactions, of which the books hold one at a time.

Every version spends all the coins of the first, so at most one can confirm, and no payee is paid
twice. Each is stored, claimed and watched before it is signed, and the books follow the chain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.books import addresses, ledger, utxos, watches
from arknode.actors.onchain import books, planning, starting
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.coins import Utxo
from arknode.messages.onchain import (
    NEEDED_FOR_EXIT,
    ONCHAIN,
    Broadcast,
    Phase,
    Sign,
    Spend,
    Version,
)
from arknode.messages.runtime import Problem
from arknode.protocol.onchain import send_all
from arknode.protocol.tx import Tx, total
from arknode.storage.coins import UTXOS
from arknode.storage.onchain import SPENDS, put_spend
from arknode.storage.txn import View


def switch(turn: Turn, spend: Spend, tx: Tx, coins: Sequence[Utxo], cancels: bool = False) -> Spend:
    """Take the present version off the books, and lock the coins for this one."""
    txn = turn.txn
    for utxo in spend.own if spend.promoted else ():
        books.withdraw(turn, utxo)
    for utxo in spend.coins:
        if spend.promoted:
            utxos.revive(txn, utxo.outpoint)
        utxos.release(txn, utxo.outpoint, spend.action)
    for action in books.actions(txn, spend):
        ledger.reopen(turn, action, "")
    action = ledger.get(txn, spend.action)
    if cancels:
        action = replace(action, change=total(tx.outputs))
    else:
        action = starting.with_payments(action, spend.order, tx)
    raw = tx.serialize() if tx.has_witness else b""
    present = Version(spend.txid, spend.coins, spend.raw, spend.own, spend.cancels)
    others = tuple(each for each in (*spend.versions, present) if each.txid != tx.txid)
    spend = replace(spend, versions=others, promoted=False, psbt=b"", tries=0, refusal=None)
    spend = replace(spend, cancels=cancels)
    spend = starting.fix(turn, replace(action, raw_tx=raw), spend, tx, coins)
    books.advance(turn, spend := replace(spend, raw=raw or spend.raw), Stage.SUBMITTED)
    return spend


def cancel(turn: Turn, spend: Spend, rate: float) -> None:
    """Race a signed spend with a version that pays only us. Whichever wins leaves a fee coin.

    Its payee may hold it, so the operation stays pending until that version is final.
    """
    home = addresses.to_onchain_wallet(turn).script
    draft = send_all([*map(planning.coin_of, spend.coins)], home, rate)
    turn.effect(Sign(switch(turn, spend, draft.tx, spend.coins, cancels=True)))
    message = f"operation {spend.action} was still unsent when an exit needed its coins for fees"
    ledger.warn(turn, Problem(NEEDED_FOR_EXIT, message), (spend.coins[0].outpoint,))


def restore(turn: Turn, spend: Spend, version: Version) -> Spend:
    """Go back to a version that may be out. Whatever was built on the present one is given up."""
    problem = Problem("replaced", f"{version.txid} has taken the place of {spend.txid}")
    for obstacle in _in_the_way(turn.txn, spend, version):
        if live := SPENDS.get(turn.txn, obstacle.action):
            books.reject(turn, live, problem, dead=True)
    for utxo in version.coins:
        utxos.release_from_fee(turn.txn, utxo.outpoint)
    tx = Tx.parse(version.raw)
    spend = switch(turn, spend, tx, version.coins, version.cancels)
    if tx.has_witness and spend.broadcast is not Broadcast.NEVER:
        spend = replace(spend, phase=Phase.TRIED, tries=1)
    else:
        spend = replace(books.promote(turn, spend), phase=Phase.INTERNAL)
    books.wait(turn, spend)
    return spend


def can_restore(view: View, spend: Spend, version: Version) -> bool:
    """Whether that costs no other operation its coins. If it does, only finality justifies it."""
    fee_children = {each.action for each in _in_the_way(view, spend, version) if each.order.lifts}
    wanted = (UTXOS.get(view, utxo.outpoint) for utxo in _wanted(spend, version))
    return all(utxo and utxo.holder in ("", *fee_children) for utxo in wanted)


def forget(turn: Turn, spend: Spend, version: Version) -> Spend:
    """One that can never confirm."""
    ledger.unclaim(turn, (utxo.outpoint for utxo in version.own))
    watches.forget(turn.txn, version.txid, ONCHAIN)
    spend = replace(spend, versions=tuple(each for each in spend.versions if each != version))
    put_spend(turn.txn, spend)
    return spend


def _wanted(spend: Spend, version: Version) -> list[Utxo]:
    """The outputs that would leave the wallet, and the coins that only that version spends."""
    present = {utxo.outpoint for utxo in spend.coins}
    added = [utxo for utxo in version.coins if utxo.outpoint not in present]
    return [*(spend.own if spend.promoted else ()), *added]


def _in_the_way(view: View, spend: Spend, version: Version) -> list[Spend]:
    wanted = {utxo.outpoint for utxo in _wanted(spend, version)}
    return [
        other
        for other in SPENDS.values(view)
        if other.action != spend.action and any(utxo.outpoint in wanted for utxo in other.coins)
    ]
