"""Giving out the wallet's keys and scripts, and remembering each one."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, current_lock, find_own
from arknode.messages.actions import Payment
from arknode.messages.coins import Lock, OwnScript, Purpose
from arknode.messages.receiver import RECEIVER, Resubscribe
from arknode.storage.rotation import change_epoch
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import IDENTITY, LAST_INDEX, SCRIPTS, SCRIPTS_FOR


def add_epoch(txn: Txn, xpub: str) -> None:
    identity = IDENTITY.need(txn)
    IDENTITY.put(txn, "", replace(identity, xpubs=(*identity.xpubs, xpub)))


def remember(txn: Txn, own: OwnScript) -> None:
    lock = own.lock
    SCRIPTS.put(txn, lock.script.hex(), own)
    SCRIPTS_FOR.put(txn, f"{lock.purpose} {lock.script.hex()}")
    counter = f"{lock.key.epoch} {lock.purpose}"
    LAST_INDEX.put(txn, counter, max(lock.key.index, LAST_INDEX.get(txn, counter)))


def _next_lock(view: View, purpose: Purpose, epoch: int) -> Lock:
    return current_lock(view, purpose, LAST_INDEX.get(view, f"{epoch} {purpose}") + 1, epoch)


def give_out(
    turn: Turn,
    purpose: Purpose,
    fresh: bool = False,
    label: str = "",
    amount: int | None = None,
    epoch: int | None = None,
) -> OwnScript:
    """The first script of its purpose, or a fresh one; watched before anybody can pay it.

    It is derived from the keys each time, since money sent to a wrong script is lost.
    Unless an epoch is named, it is under the key that takes our change.
    """
    epoch = change_epoch(turn.txn) if epoch is None else epoch
    lock = current_lock(turn.txn, purpose, epoch=epoch)
    if fresh:
        lock = _next_lock(turn.txn, purpose, epoch)
    known = find_own(turn.txn, lock.script)
    if known and not fresh:
        if known.lock == lock:
            return known
        label, amount = known.label, known.amount  # It was damaged before it had a checksum.
    own = replace(known or OwnScript(lock), lock=lock, label=label, amount=amount)
    remember(turn.txn, own)
    if purpose is Purpose.VTXO:
        turn.tell(RECEIVER, Resubscribe((lock.script,)))
    return own


def to_onchain_wallet(turn: Turn) -> Payment:
    """Our own on-chain key as the payee of whatever a spend leaves after its fee."""
    lock = give_out(turn, Purpose.ONCHAIN).lock
    return Payment(address_of(lock, IDENTITY.need(turn.txn).network), lock.script, 0)
