"""Coins outside the balance: under a flow's or an application's script, kept so they can exit."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.coins import Provenance
from arknode.messages.errands import Query
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Lane
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt

RECOVERY = "recovery"
RECOVERY_ONLY = "recovery_only"
"""The template of a script that no flow claims."""


@record("recovery.vtxo")
class RecoveryVtxo(Record):
    """What a flow or the host needs to know of a coin outside the balance."""

    outpoint: Outpoint
    amount: int
    leaves: tuple[bytes, ...]
    expires_at: int
    delay: Delay | None
    """The least that an exit waits, once the coin is on chain, before its final spend."""
    spent_by: str = ""


@record("recovery.keep")
class Keep(Record):
    """Save a coin, with what is new of its ancestry. Answered with its `RecoveryVtxo`."""

    outpoint: Outpoint
    leaves: tuple[bytes, ...]
    provenance: Provenance | None = None
    template: str = ""
    """By default the one that claims the coin, or else `RECOVERY_ONLY`."""


@record("recovery.set_delay")
class SetDelay(Record):
    outpoint: Outpoint
    delay: Delay


@record("recovery.mark_spent")
class MarkSpent(Record):
    outpoint: Outpoint
    by: str


@record("recovery.expiring")
class Expiring(Record):
    """The timer of a store of format 1. The coin has its own now."""

    outpoint: Outpoint


@record("recovery.trace")
class TraceCoin(Query):
    """Fetch and verify the ancestry of an output. Answered with `Traced`."""

    LANE = Lane.OPERATOR

    outpoint: Outpoint
    script: bytes
    proof: tuple[Psbt, str] | None = None
    """A signed proof and its message, for which a private indexer shows the ancestry."""


@record("recovery.traced")
class Traced(Record):
    listed: IndexedVtxo
    provenance: Provenance
