"""Giving out the wallet's keys and scripts, and remembering each one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from arknode.actors.books import ledger, subscriptions
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, current_lock, find_own
from arknode.messages.actions import Payment
from arknode.messages.coins import Lock, OwnScript, Purpose
from arknode.messages.errors import Refused
from arknode.messages.frozen import replace
from arknode.messages.restore import RESTORER, Restoration
from arknode.messages.runtime import Problem
from arknode.storage.addresses import (
    ALL_IN_ORDER,
    IN_ORDER,
    OWNERS,
    PAST_PAID,
    WIDEST_GAP,
    gap_advice,
    gap_to,
    needed_gap,
    place_of,
    rounded_gap,
)
from arknode.storage.backup import stale_problem
from arknode.storage.balance import SCAN, scan_problem
from arknode.storage.delegate_keys import DELEGATE_KEYS
from arknode.storage.rotation import change_epoch, epoch_count
from arknode.storage.runtime import STATES
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import IDENTITY, LAST_INDEX, SCRIPTS, SCRIPTS_FOR


def remember(txn: Txn, own: OwnScript, issued: int = 0) -> None:
    lock = own.lock
    SCRIPTS.put(txn, lock.script.hex(), own)
    SCRIPTS_FOR.put(txn, f"{lock.purpose} {lock.script.hex()}")
    IN_ORDER.put(txn, place_of(lock), issued)
    if lock.delegate:
        DELEGATE_KEYS.put(txn, lock.delegate.hex())
    counter = f"{lock.key.epoch} {lock.purpose}"
    LAST_INDEX.put(txn, counter, max(lock.key.index, LAST_INDEX.get(txn, counter)))


def keep_delegate_keys(txn: Txn, keys: Iterable[bytes]) -> tuple[bytes, ...]:
    """Every later scan searches their scripts too. Gives those that are new."""
    new = tuple(key for key in keys if not DELEGATE_KEYS.has(txn, key.hex()))
    for key in new:
        DELEGATE_KEYS.put(txn, key.hex())
    return new


def put_in_order(txn: Txn) -> None:
    """Older releases kept no order of addresses."""
    if not ALL_IN_ORDER.has(txn, ""):
        for own in SCRIPTS.values(txn):
            IN_ORDER.add(txn, place_of(own.lock), 0)
        ALL_IN_ORDER.put(txn, "")


def note_paid(txn: Txn, lock: Lock) -> None:
    """A restore counts its gap from the last paid address, if it gets as far as that one."""
    key = lock.key
    if key.index >= PAST_PAID.get(txn, str(key.epoch)):
        gap = gap_to(txn, lock.purpose, key.epoch, key.index)
        WIDEST_GAP.put(txn, "", max(gap, WIDEST_GAP.get(txn, "")))
        PAST_PAID.put(txn, str(key.epoch), key.index + 1)


def is_unscanned(view: View) -> bool:
    """A wallet made from given words cannot tell a fresh address before it has looked."""
    scan = STATES.get(view, RESTORER) if SCAN.has(view, "") else None
    return SCAN.has(view, "") and not (isinstance(scan, Restoration) and scan.keys_known)


def issue(
    turn: Turn, purpose: Purpose, label: str = "", amount: int | None = None, notify: bool = False
) -> str:
    """A fresh address for a payer, given out only if this turn commits.

    With `notify`, this actor is told `ReceiptChanged` of every payment to it.
    """
    (issued,) = issue_all(turn, purpose, [label], amount)
    address = address_of(issued.lock, IDENTITY.need(turn.txn).network)
    if notify:
        take_ownership(turn, address)
    return address


def take_ownership(turn: Turn, address: str) -> None:
    """Have this actor told `ReceiptChanged` of every payment to it."""
    OWNERS.put(turn.txn, address, turn.address)


def next_gap(view: View, purpose: Purpose) -> int:
    """The gap with which a restore would reach the next fresh address; zero if the default does."""
    newest = epoch_count(view) - 1
    return gap_to(view, purpose, newest, _next_index(view, purpose, newest))


def issue_all(
    turn: Turn, purpose: Purpose, labels: Sequence[str], amount: int | None = None
) -> tuple[OwnScript, ...]:
    """One for each label, under the newest key."""
    txn = turn.txn
    if problem := stale_problem(txn):
        raise problem.error()
    if is_unscanned(txn):
        message = f"no address is known to be fresh yet; {scan_problem(txn)}"
        raise Refused(message, "scan_incomplete")
    newest = epoch_count(txn) - 1
    last = _next_index(txn, purpose, newest) - 1
    before, gap = (rounded_gap(gap_to(txn, purpose, newest, last + n)) for n in (0, len(labels)))
    if gap > before and gap > needed_gap(txn):
        ledger.warn(turn, Problem("restore_gap", gap_advice(gap)), always=True)
    return tuple(give_out(turn, purpose, True, label, amount, newest) for label in labels)


def _next_index(view: View, purpose: Purpose, epoch: int) -> int:
    return LAST_INDEX.get(view, f"{epoch} {purpose}") + 1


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
    index = _next_index(turn.txn, purpose, epoch) if fresh else 0
    lock = current_lock(turn.txn, purpose, index, epoch)
    known = find_own(turn.txn, lock.script)
    if known and not fresh:
        if known.lock == lock:
            return known
        label, amount = known.label, known.amount  # It was damaged before it had a checksum.
    own = replace(known or OwnScript(lock), lock=lock, label=label, amount=amount)
    remember(turn.txn, own, int(turn.now) if fresh else 0)
    if purpose is Purpose.VTXO:
        subscriptions.add(turn, lock.script)
    return own


def to_onchain_wallet(turn: Turn) -> Payment:
    """Our own on-chain key as the payee of whatever a spend leaves after its fee."""
    lock = give_out(turn, Purpose.ONCHAIN).lock
    return Payment(address_of(lock, IDENTITY.need(turn.txn).network), lock.script, 0)
