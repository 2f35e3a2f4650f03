"""Deposits and on-chain coins: every move that one can make, with the balance kept in step."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books.key_epochs import open_paid_epoch
from arknode.messages.chain import Block
from arknode.messages.coins import Utxo
from arknode.messages.errors import FundsLocked
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import credit
from arknode.storage.coins import ENDED_UTXOS, UTXOS, utxo_bucket
from arknode.storage.exits import FEE_COINS
from arknode.storage.txn import Txn


def add(txn: Txn, utxo: Utxo) -> None:
    """An output that is ours from now on, whatever was known of it before."""
    drop(txn, utxo.outpoint)
    open_paid_epoch(txn, utxo.lock)
    UTXOS.put(txn, utxo.outpoint, utxo)
    credit(txn, utxo_bucket(utxo), utxo.amount)


def reserve(txn: Txn, outpoint: Outpoint, holder: str) -> None:
    if (rival := UTXOS.need(txn, outpoint).holder) not in ("", holder):
        raise FundsLocked(f"coin {outpoint} is held by operation {rival}")
    hand_over(txn, outpoint, holder)


def hand_over(txn: Txn, outpoint: Outpoint, holder: str) -> Utxo:
    """For a caller that speaks for the present holder, or whom the chain has proved right."""
    add(txn, utxo := replace(UTXOS.need(txn, outpoint), holder=holder))
    return utxo


def release(txn: Txn, outpoint: Outpoint, holder: str) -> None:
    """Another holder's release does nothing."""
    if (utxo := UTXOS.get(txn, outpoint)) and utxo.holder == holder:
        hand_over(txn, outpoint, "")


def reserve_for_fee(txn: Txn, outpoint: Outpoint, holder: str, step: str) -> None:
    """For the fee child of that transaction of an exit."""
    FEE_COINS.put(txn, outpoint, step)
    hand_over(txn, outpoint, holder)


def release_from_fee(txn: Txn, outpoint: Outpoint) -> None:
    if FEE_COINS.delete(txn, outpoint) and UTXOS.has(txn, outpoint):
        hand_over(txn, outpoint, "")


def place(txn: Txn, outpoint: Outpoint, block: Block | None) -> None:
    """Note the block that it is in now, even if it has been spent."""
    for table in (UTXOS, ENDED_UTXOS):
        if (utxo := table.get(txn, outpoint)) and utxo.block != block:
            table.put(txn, outpoint, replace(utxo, block=block))


def spend(txn: Txn, outpoint: Outpoint) -> None:
    """Its record is kept, so that a stale listing cannot credit it again."""
    if utxo := UTXOS.get(txn, outpoint):
        drop(txn, outpoint)
        ENDED_UTXOS.put(txn, outpoint, utxo)


def revive(txn: Txn, outpoint: Outpoint, holder: str = "") -> None:
    """Its spend has left the chain."""
    if utxo := ENDED_UTXOS.get(txn, outpoint):
        add(txn, replace(utxo, holder=holder))


def drop(txn: Txn, outpoint: Outpoint) -> Utxo | None:
    """Its own transaction has left the chain. Returns it, if it was held."""
    ENDED_UTXOS.delete(txn, outpoint)
    if utxo := UTXOS.get(txn, outpoint):
        UTXOS.delete(txn, outpoint)
        credit(txn, utxo_bucket(utxo), -utxo.amount)
    return utxo
