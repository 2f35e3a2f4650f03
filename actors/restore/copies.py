"""A backup's first start. The original lived on, so nothing in it may be taken for the latest."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from arknode.actors import scripts
from arknode.actors.books import addresses, key_epochs, ledger
from arknode.actors.effects.provenance import trusted_signers
from arknode.actors.rules.kinds import PAYS_NOBODY
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Status
from arknode.messages.backup import Copy
from arknode.messages.coins import KeyRef, OwnScript, Purpose
from arknode.messages.errors import Refused
from arknode.messages.operator import Terms
from arknode.messages.restore import DEFAULT_GAP, Restoration, Restore
from arknode.messages.rotation import UNUSED_KEYS
from arknode.messages.runtime import Problem
from arknode.messages.tokens import TOKENS, Revoke
from arknode.messages.wallet import WALLET, Cancel, Gathered
from arknode.protocol.keys import RECEIVE
from arknode.storage.actions import OPEN
from arknode.storage.backup import COPY, INHERITED, blind_spots, stale_copy
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.rotation import epoch_count, known_xpubs
from arknode.storage.scanner import owe
from arknode.storage.tokens import BY_DIGEST
from arknode.storage.txn import Txn, View
from arknode.storage.wallet import IDENTITY, LAST_INDEX, TERMS

_EVENTS_PER_SECOND = 100_000
"""More than any node emits."""
_ONCHAIN_SHARE = 4
"""Each on-chain address costs a request when it is first watched, and far fewer are given out."""
_ONCHAIN_SHARE_AHEAD = 8
"""Should the copy rotate too, its first addresses must be among the few that a scan samples."""


def open_copy(turn: Turn, copy: Copy, earlier: Restoration | None) -> Restoration:
    """Stop what the original may have finished, and plan the scan for what it did."""
    txn = turn.txn
    newest = epoch_count(txn) - 1
    copy = replace(copy, epochs_set_aside=newest, delegates_set_aside=len(delegate_keys(txn)))
    COPY.put(txn, "", replace(copy, opened_at=int(turn.now)))
    # The host holds a cursor from the original, and must still hear all that follows.
    ledger.skip_events(turn, max(1, int(turn.now) - copy.taken_at) * _EVENTS_PER_SECOND)
    for id in list(OPEN.keys(txn)):
        _disown(turn, ledger.get(txn, id))
    _revoke_tokens(turn)
    scope = Restore(DEFAULT_GAP + copy.spare, earlier.scope.delays if earlier else ())
    if earlier and not earlier.keys_known:
        return Restoration(replace(scope, gap=max(scope.gap, earlier.scope.gap)))
    given = max(LAST_INDEX.get(txn, f"{newest} {purpose}") for purpose in Purpose)
    return Restoration(scope, epoch=newest, last_used=given)


def note_key(txn: Txn, epoch: int, xpub: str) -> None:
    """The original may have rotated this far with no coin to show for it."""
    if xpub and COPY.has(txn, "") and 0 <= epoch - epoch_count(txn) < UNUSED_KEYS:
        key_epochs.keep_key_ahead(txn, epoch, xpub)


def set_addresses_aside(txn: Txn) -> None:
    """Nothing shows an address that was given out and not paid. These are watched, never given.

    Any scan can bring to light an epoch or a delegate under which the original gave some out.
    """
    if (copy := COPY.get(txn)) is None:
        return
    epochs, delegates = epoch_count(txn), len(delegate_keys(txn))
    watched = len(known_xpubs(txn))
    for epoch, purpose in product(range(watched), Purpose):
        is_open = epoch < epochs
        share = _ONCHAIN_SHARE if is_open else _ONCHAIN_SHARE_AHEAD
        first = LAST_INDEX.get(txn, f"{epoch} {purpose}") + 1
        end = first + copy.spare // (1 if purpose is Purpose.VTXO else share)
        if purpose is Purpose.VTXO and delegates > copy.delegates_set_aside:
            watch(txn, purpose, epoch, range(end))
        elif epoch >= (copy.epochs_set_aside if is_open else copy.epochs_watched):
            watch(txn, purpose, epoch, (0, *range(first, end)))
    copy = replace(copy, epochs_set_aside=epochs, delegates_set_aside=delegates)
    COPY.put(txn, "", replace(copy, epochs_watched=watched))


def watch(txn: Txn, purpose: Purpose, epoch: int, indexes: Iterable[int]) -> None:
    """Remember these keys' scripts in every form in which they may have been given out."""
    identity = replace(IDENTITY.need(txn), xpubs=known_xpubs(txn))
    delegates = (b"", *delegate_keys(txn)) if purpose is Purpose.VTXO else (b"",)
    for index, terms, delegate in product(indexes, terms_since(txn), delegates):
        lock = scripts.lock_for(identity, terms, purpose, KeyRef(epoch, RECEIVE, index), delegate)
        if scripts.find_own(txn, lock.script) is None:
            addresses.remember(txn, OwnScript(lock))
            owe(txn, () if purpose is Purpose.VTXO else (lock.script,))


def terms_since(view: View) -> list[Terms]:
    """The present terms; and for a backup, each signer since under its delays and the present."""
    copy, present = COPY.get(view), TERMS.need(view)
    if copy is None or (then := copy.terms) is None:
        return [present]
    signers = trusted_signers(view) - {old.key for old in then.deprecated} | {present.signer}
    variants = product(sorted(signers), (present, then))
    return [replace(terms, signer=signer) for signer, terms in variants]


def reconciled(turn: Turn) -> None:
    if copy := stale_copy(turn.txn):
        COPY.put(turn.txn, "", replace(copy, reconciled_at=int(turn.now)))
        ledger.warn(turn, blind_spots(copy))
        let_refreshes_go(turn)


def let_refreshes_go(turn: Turn) -> None:
    """They waited, lest they offer a coin that is spent. A stuck scan must not let coins expire."""
    if COPY.has(turn.txn, ""):
        turn.tell(WALLET, Gathered())


def _revoke_tokens(turn: Turn) -> None:
    """Any of them may have been revoked since, or have spent its cap."""
    names = sorted(name for _, name in BY_DIGEST.items(turn.txn))
    for name in names:
        turn.tell(TOKENS, Revoke(name))
    if names:
        why = "a copy cannot know which were revoked after it was taken"
        message = f"every token is revoked, since {why}: `arknode token create` makes new ones"
        ledger.warn(turn, Problem("tokens_revoked", message))


def _disown(turn: Turn, action: Action) -> None:
    if action.status is not Status.PENDING or action.kind in PAYS_NOBODY:
        return
    INHERITED.put(turn.txn, action.id)
    if action.stage in ledger.UNSUBMITTED:
        # Cancelled and not failed, since a failure at this stage would free its key for a repeat.
        with contextlib.suppress(Refused):
            turn.call(WALLET, Cancel(action.id))
