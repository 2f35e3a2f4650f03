"""The wallet's identity and scripts, the operator's terms, and what it knows of the chain."""

from __future__ import annotations

from arknode.messages.coins import Identity, OwnScript
from arknode.messages.operator import Terms
from arknode.messages.scanner import Eventuality, Tip
from arknode.storage.txn import Counters, Index, Table, View

IDENTITY = Table("identity", Identity)
TERMS = Table("terms", Terms)
SIGNERS = Index("signer")  # Every operator key that we have trusted, in hex.
SCRIPTS = Table("script", OwnScript)  # By script, in hex.
SCRIPTS_FOR = Index("script_for")  # "purpose script".
LAST_INDEX = Counters("key_index")  # "epoch purpose" to the highest index given out.
CLOSING = Index("closing")  # One row from when a node begins to close until the next start.
TIP = Table("tip", Tip)
EVENTUALITIES = Table("eventuality", Eventuality)  # By "txid owner".


def tip_height(view: View) -> int:
    return TIP.need(view).header.block.height
