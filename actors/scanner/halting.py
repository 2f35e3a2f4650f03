"""After a reorg of a final block: stopping, checking again what was called final, and going on."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import holdings, ledger, watches
from arknode.actors.runtime.turn import Turn
from arknode.actors.scanner import blocks
from arknode.messages.chain import Block
from arknode.messages.errors import Refused
from arknode.messages.exit import EXIT, Doubt
from arknode.messages.scanner import SCANNER, Eventuality, Fate, Halt, TxNews
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import VTXOS
from arknode.storage.scanner import HALT, SETTLED, halt_problem


def halt(turn: Turn, replaced: Block) -> None:
    txn, earlier = turn.txn, HALT.get(turn.txn)
    doubted = dict.fromkeys(earlier.doubted if earlier else ())
    doubted |= dict.fromkeys(key.partition(" ")[2] for key in SETTLED.keys(txn))
    for txid in dict.fromkeys(id for coin in VTXOS.values(txn) for id in coin.vtxo.commitments):
        block = COMMITMENTS.need(txn, txid).block
        if block and block.height >= replaced.height - watches.REMEMBERED_BLOCKS:
            # `receipts` holds back the coins under a commitment that is in no block.
            holdings.watch_commitment(turn, txid)
            doubted[txid] = None
    for txid in doubted:
        watches.file(turn, Eventuality(txid, SCANNER))
    blocks.distrust(txn)
    turn.tell(EXIT, Doubt(replaced.height - watches.REMEMBERED_BLOCKS))
    HALT.put(txn, "", Halt(replaced, tuple(doubted)))
    problem = halt_problem(txn)
    assert problem
    ledger.warn(turn, problem, always=True)  # Each one is news, however soon after the last.


def hear(turn: Turn, news: TxNews) -> None:
    halted = HALT.get(turn.txn)
    if halted and news.fate is Fate.FINAL:
        doubted = tuple(txid for txid in halted.doubted if txid != news.txid)
        HALT.put(turn.txn, "", replace(halted, doubted=doubted))


def accept(turn: Turn, force: bool) -> None:
    halted = HALT.get(turn.txn)
    if halted is None:
        return
    if halted.doubted and not force:
        raise Refused(
            f"{len(halted.doubted)} transaction(s) that were final are not final in the new "
            f"chain, such as {', '.join(halted.doubted[:3])}; wait for them to confirm again, "
            "or go on without them with --force",
            "reorg_unsettled",
        )
    for txid in halted.doubted:
        watches.forget(turn.txn, txid, SCANNER)
    HALT.delete(turn.txn, "")
    ledger.funds_moved(turn)
