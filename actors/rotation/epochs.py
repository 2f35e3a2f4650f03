"""Opening a key epoch, and retiring the one before it once nothing under it is open."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from arknode.actors.books import addresses, key_epochs, ledger
from arknode.actors.books.holdings import receipt_id
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Event, Status
from arknode.messages.coins import Purpose
from arknode.messages.errors import Refused
from arknode.messages.rotation import UNUSED_KEYS, Epoch, KeyStage
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, SEQUENCES
from arknode.storage.rotation import EPOCHS, FORWARDS, epoch, epoch_count, held_under, stage_of
from arknode.storage.scanner import CURSORS, note_block
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import EVENTUALITIES, IDENTITY


def next_epoch(view: View) -> int:
    """At most two keys are ever in use."""
    count = epoch_count(view)
    if count > 1 and (stage := stage_of(view, count - 2)) is not KeyStage.RETIRED:
        raise Refused(
            f"key {count - 2} has not retired yet (it is {stage.replace('_', ' ')}), and only two "
            "keys can be in use: see `arknode keys`",
            "rotation_in_progress",
        )
    if count > UNUSED_KEYS and not any(key >= count - UNUSED_KEYS for key in _used(view)):
        raise Refused(
            f"the last {UNUSED_KEYS} keys have never held a coin, and a restore could miss one "
            "beyond them",
            "key_unused",
        )
    return count


def open_epoch(turn: Turn, number: int, xpub: str, policy: Policy) -> None:
    txn, identity = turn.txn, IDENTITY.need(turn.txn)
    if number != len(identity.xpubs):
        return  # A restore has found it meanwhile.
    # Beyond the window, so that the keys never change behind the scanner.
    activates_at = CURSORS.need(txn).next_to_check + policy.window
    reports_at = activates_at + policy.final_confirmations + 1
    drains_at = reports_at + policy.final_confirmations
    closes_at = drains_at + policy.forwarding_blocks
    key_epochs.add_epoch(txn, xpub)
    EPOCHS.put(txn, ordinal(number), Epoch(number, activates_at, reports_at, drains_at, closes_at))
    note_block(txn, activates_at)
    note_block(txn, closes_at)
    for purpose in Purpose:
        addresses.give_out(turn, purpose, epoch=number)
    ledger.emit(turn, Event(0, "key_opened", 0, message=f"key {number} is in use"))


def retire_finished(turn: Turn, height: int, policy: Policy) -> None:
    txn = turn.txn
    for number in range(epoch_count(txn) - 1):
        old = epoch(txn, number)
        if old.retires_at is not None or stage_of(txn, number, height) is not KeyStage.FINISHING:
            continue
        if old.last_arrival is None:
            old = replace(old, last_arrival=SEQUENCES.get(txn, "action"))
            EPOCHS.put(txn, ordinal(number), old)
        if not any(_is_its_own(txn, old, outpoint) for outpoint in _open_coins(txn, number)):
            retires_at = height + policy.window
            EPOCHS.put(txn, ordinal(number), replace(old, retires_at=retires_at))
            note_block(txn, retires_at)
            message = f"key {number} retires at block {retires_at}"
            ledger.emit(turn, Event(0, "key_retired", 0, message=message))


def _used(view: View) -> Iterator[int]:
    vtxos = chain(coins.VTXOS.values(view), coins.ENDED_VTXOS.values(view))
    utxos = chain(coins.UTXOS.values(view), coins.ENDED_UTXOS.values(view))
    yield from (coin.vtxo.lock.key.epoch for coin in vtxos)
    yield from (utxo.lock.key.epoch for utxo in utxos)


def _open_coins(view: View, number: int) -> Iterator[Outpoint]:
    """Those that the key holds and that are worth moving, and those whose spend is not final."""
    for coin in held_under(view, number):
        forward = FORWARDS.get(view, coin.outpoint)
        if not (forward and forward.dropped):
            yield coin.outpoint
    for forward in FORWARDS.values(view):
        if forward.epoch == number and forward.action and forward.report_at is None:
            yield forward.source
    for expected in EVENTUALITIES.values(view):
        action = ACTIONS.get(view, expected.cause) if expected.cause else None
        for outpoint in action.inputs if action else ():
            ended = coins.ENDED_VTXOS.get(view, outpoint)
            spent = ended.vtxo if ended else coins.ENDED_UTXOS.get(view, outpoint)
            if spent and spent.lock.key.epoch == number:
                yield outpoint


def _is_its_own(view: View, old: Epoch, outpoint: Outpoint) -> bool:
    """Anybody can pay an old address, so what strangers add from now on holds nothing open."""
    arrival = ACTIONS.get(view, receipt_id(outpoint))
    if arrival is None:
        return True
    return arrival.status is Status.SUCCESSFUL and arrival.seq <= (old.last_arrival or 0)
