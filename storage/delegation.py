"""Our requests to a delegate, which coins they cover, and the batches that it renewed them in."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.messages.coins import Vtxo
from arknode.messages.delegation import (
    DELEGATION,
    RENEWAL,
    RENEWAL_CHECK,
    REQUEST,
    Cover,
    Delegating,
    Inquiry,
    Mandate,
    Renewal,
    Waiting,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import DELEGATED_LEAVES, SPENT_BEFORE_RESTORE
from arknode.storage.coins import is_known
from arknode.storage.runtime import STATES
from arknode.storage.txn import Index, Table, View

MANDATES = Table(f"state/{REQUEST}", Mandate)
INQUIRIES = Table(f"state/{RENEWAL_CHECK}", Inquiry)  # By commitment.
RENEWALS = Table(f"state/{RENEWAL}", Renewal)
NAMED_IN = Index("delegation_named_in")  # "outpoint request", for every stored request.
COVERS = Table("delegation_cover", Cover)  # By outpoint, while a delegate is in use.
WAITING = Table("delegation_waiting", Waiting)  # By outpoint.
AT_WORK = Index("delegation_at_work")  # The addresses of actors with an effect in flight.
RENEWED = Index("delegation_renewed")  # "commitment leaf", for branches that we did not cosign.


def delegating(view: View) -> Delegating:
    state = STATES.get(view, DELEGATION)
    return state if isinstance(state, Delegating) else Delegating()


def mandates_of(view: View, outpoint: Outpoint) -> Iterator[Mandate]:
    keys = NAMED_IN.keys(view, f"{outpoint} ")
    return (MANDATES.need(view, key.partition(" ")[2]) for key in keys)


def is_booked(view: View, outpoint: Outpoint) -> bool:
    """History has it, though the wallet may never have held it."""
    return is_known(view, outpoint) or SPENT_BEFORE_RESTORE.has(view, outpoint)


def rests_on_delegate(view: View, vtxo: Vtxo) -> bool:
    """A delegate renewed it. Of change, that is judged by the batches that it comes from."""
    leaf = "" if vtxo.preconfirmed else vtxo.outpoint.txid
    keys = (f"{txid} {leaf}" for txid in vtxo.commitments)
    return any(not rows.is_empty(view, key) for key in keys for rows in (RENEWED, DELEGATED_LEAVES))
