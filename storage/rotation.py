"""Key epochs and their stages, and the scheduler's queues."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.coins import Utxo, Vtxo
from arknode.messages.operator import Terms
from arknode.messages.rotation import Epoch, Forward, KeyStage
from arknode.storage.coins import BY_KEY, UTXOS, VTXOS
from arknode.storage.txn import Counters, Index, Table, View, ordinal
from arknode.storage.wallet import IDENTITY, TERMS, tip_height

EPOCHS = Table("epoch", Epoch)  # By ordinal.
KEYS_AHEAD = Index("key_ahead")  # By ordinal, the xpubs that a backup's original may have opened.
FORWARDS = Table("forward", Forward)  # By source outpoint.
DEPRECATED_AT = Counters("signer_deprecated")  # An operator key, to the tip when we first heard.
PAYOUTS = Index("payout")  # "sequence action" to the amount, until a transaction takes it.
RETURNS = Index("return")  # The ids of returns that are not on their way yet.
RETURN_ADDRESSES = Index("return_address")  # By the id of the movement that brought the money.
FEE_RATE = Index("fee_rate")  # sat/vB at this tip, if a look has asked.


def epoch_count(view: View) -> int:
    return len(IDENTITY.need(view).xpubs)


def known_xpubs(view: View) -> tuple[str, ...]:
    """Of the epochs that are open, and then of those that are only watched."""
    xpubs = IDENTITY.need(view).xpubs
    while xpub := KEYS_AHEAD.get(view, ordinal(len(xpubs))):
        xpubs += (xpub,)
    return xpubs


def epoch(view: View, number: int) -> Epoch:
    return EPOCHS.get(view, ordinal(number)) or Epoch(number)


def stage_of(view: View, number: int, height: int | None = None) -> KeyStage:
    """At that block, or else at the tip."""
    successor = epoch(view, number + 1) if number + 1 < epoch_count(view) else None
    return epoch(view, number).stage(successor, tip_height(view) if height is None else height)


def change_epoch(view: View) -> int:
    """The newest key that reports, which takes all that the wallet pays to itself."""
    newest = epoch_count(view) - 1
    return newest if not newest or stage_of(view, newest).reports else newest - 1


def cutoff_of(terms: Terms, signer: bytes) -> int | None:
    """None unless that key of the operator's is deprecated; zero if it names no date."""
    return next((old.cutoff for old in terms.deprecated if old.key == signer), None)


def held_under(view: View, number: int, signer: bytes | None = None) -> Iterator[Vtxo | Utxo]:
    """The coins under one of our keys, or those of them under one of the operator's."""
    for key in BY_KEY.keys(view, f"{number} " if signer is None else f"{number} {signer.hex()} "):
        yield VTXOS.need(view, key.rpartition(" ")[2]).vtxo
    for utxo in UTXOS.values(view):
        if utxo.lock.key.epoch == number and signer in (None, utxo.lock.signer):
            yield utxo


def has_work(view: View) -> bool:
    """Whether the scheduler may have any. For most wallets it never has."""
    queued = not (PAYOUTS.is_empty(view) and RETURNS.is_empty(view))
    return queued or epoch_count(view) > 1 or bool(TERMS.need(view).deprecated)
