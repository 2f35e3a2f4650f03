"""The exiter reads the tip for itself, and takes the scanner's word for what is final."""

from __future__ import annotations

from arknode.actors.books import watches
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Sighting
from arknode.messages.exit import EXIT
from arknode.messages.scanner import SCANNER, Eventuality, Fate, LookNow
from arknode.storage.scanner import SETTLED
from arknode.storage.txn import ordinal
from arknode.storage.wallet import EVENTUALITIES


def declared_final(turn: Turn, seen: Sighting | None) -> bool:
    """If it is in a block and not final yet, it is filed, so that the scanner will say when."""
    if seen is None or seen.block is None:
        return False
    if SETTLED.has(turn.txn, f"{ordinal(seen.block.height)} {seen.txid}"):
        return True
    if not EVENTUALITIES.has(turn.txn, f"{seen.txid} {EXIT}"):
        watches.file(turn, Eventuality(seen.txid, EXIT, fate=Fate.CONFIRMED, block=seen.block))
        turn.tell(SCANNER, LookNow())
    return False
