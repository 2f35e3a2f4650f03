"""The wallet's identity and scripts, the operator's terms, and what it knows of the chain."""

from __future__ import annotations

from arknode.messages.coins import Identity, OwnScript, Utxo
from arknode.messages.operator import Terms
from arknode.messages.scanner import Eventuality, Tip
from arknode.messages.wallet import Demand
from arknode.protocol.delay import SECONDS_PER_BLOCK
from arknode.storage.balance import expiry_time
from arknode.storage.txn import Counters, Index, Table, Txn, View

IDENTITY = Table("identity", Identity)
TERMS = Table("terms", Terms)
SIGNERS = Index("signer")  # Every operator key that we have trusted, in hex.
FORMER_CHECKPOINTS = Index("former_checkpoint")  # Those of earlier terms, in hex, by their hash.
SCRIPTS = Table("script", OwnScript)  # By script, in hex.
SCRIPTS_FOR = Index("script_for")  # "purpose script".
LAST_INDEX = Counters("key_index")  # "epoch purpose" to the highest index given out.
CLOSING = Index("closing")  # One row from when a node begins to close until the next start.
TIP = Table("tip", Tip)
EVENTUALITIES = Table("eventuality", Eventuality)  # By "txid owner".
DEMAND = Table("demand", Demand)
EXPIRY_GAP = Counters("expiry_gap")  # Its "seconds", and when a refusal last "named" it.

GAP_MEMORY = 3600
"""The operator announces neither its gap nor the end of it, so after this it is asked again."""


def expiry_gap(view: View, now: float) -> int:
    """The most seconds that a coin may have left to join a batch; zero if we know of no limit."""
    is_recent = 0 <= now - EXPIRY_GAP.get(view, "named") < GAP_MEMORY
    return EXPIRY_GAP.get(view, "seconds") if is_recent else 0


def note_expiry_gap(txn: Txn, seconds: int, now: float) -> None:
    EXPIRY_GAP.put(txn, "seconds", seconds)
    EXPIRY_GAP.put(txn, "named", int(now))


def tip_height(view: View) -> int:
    return TIP.need(view).header.block.height


def time_of_height(view: View, height: int, now: float) -> int:
    """When that height would be the next to be mined, at ten minutes a block from here."""
    return expiry_time(view, now) + (height - 1 - tip_height(view)) * SECONDS_PER_BLOCK


def deposit_expiry(view: View, utxo: Utxo, now: float) -> int | None:
    """From then on the operator refuses a deposit, and it can only be swept back on chain."""
    block, delay = utxo.block, utxo.lock.delay
    if block is None or delay is None:
        return None
    if delay.in_seconds:
        return block.time + delay.value
    return time_of_height(view, block.height + delay.value, now)
