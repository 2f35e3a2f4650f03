"""Recovery-only VTXOs: coins under an application's own script, kept so that they can exit."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.coins import Provenance
from arknode.messages.errands import Query
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Lane
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint

RECOVERY = "recovery"


@record("recovery.vtxo")
class RecoveryVtxo(Record):
    """A VTXO under an application's own script. It has no actor and is in no balance."""

    outpoint: Outpoint
    amount: int
    leaves: tuple[bytes, ...]
    expires_at: int
    delay: Delay | None
    """The least that an exit waits, once the coin is on chain, before its final spend."""
    spent_by: str = ""


@record("recovery.keep")
class Keep(Record):
    """Save a recovery-only VTXO, with what is new of its ancestry. Answered with the record."""

    outpoint: Outpoint
    leaves: tuple[bytes, ...]
    provenance: Provenance | None = None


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
    outpoint: Outpoint


@record("recovery.trace")
class TraceCoin(Query):
    """Fetch and verify the ancestry of an output. Answered with `Traced`."""

    LANE = Lane.OPERATOR

    outpoint: Outpoint
    script: bytes


@record("recovery.traced")
class Traced(Record):
    listed: IndexedVtxo
    provenance: Provenance
