"""The scanner: follows the tip for what cannot wait, and alone says what is final."""

from __future__ import annotations

from arknode.actors.books import ledger, watches
from arknode.actors.books.passes import PassActor
from arknode.actors.flow import Rank
from arknode.actors.rules.true_time import clock_problem, tip_problem
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.actors.scanner import blocks, halting, mempool, outputs
from arknode.messages.codec import Record
from arknode.messages.progress import Progress
from arknode.messages.rotation import FORWARDER, Schedule
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import (
    SCANNER,
    AcceptReorg,
    Acknowledged,
    Advance,
    Depth,
    Eventuality,
    Fate,
    Forget,
    Look,
    Looked,
    LookNow,
    OutputsSeen,
    Poll,
    Scanning,
    Tip,
    TxNews,
)
from arknode.messages.vtxo import MANAGER
from arknode.messages.wallet import WALLET
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import TIMES
from arknode.storage.coins import UTXOS
from arknode.storage.exits import EXIT_RATE
from arknode.storage.rotation import FEE_RATE, has_work
from arknode.storage.scanner import CURSORS, FEE_TOPIC, TRANSACTIONS_TOPIC, UNLEARNT
from arknode.storage.wallet import EVENTUALITIES, IDENTITY, TIP

EAGER_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)
MEMPOOL_POLLS = 8
"""One routine look in this many asks about the mempool. The others ask only for the tip."""


class Scanner(PassActor[Scanning]):
    kind = SCANNER
    rank = Rank.SCANNER
    blank = Scanning(Progress())

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Looking" if isinstance(state, Scanning) and state.progress.busy else "Idle"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Started():
                blocks.start(turn.txn, self._policy)
                turn.become(Scanning(self.state(turn).progress, asked=True))
                self.restart_pass(turn)
            case Eventuality():
                watches.file(turn, message)
            case Forget(txid, owner):
                watches.forget(turn.txn, txid, owner)
            case LookNow(eager):
                looks = len(EAGER_DELAYS) if eager else self.state(turn).eager_looks
                self.update(turn, eager_looks=looks, asked=True)
                return self.want_pass(turn)
            case Poll():
                self.want_pass(turn)
            case Looked():
                turn.cause = ""
                _take_in(turn, message)
                self.update(turn, timing=message.timing)
                _warn_of_time(turn, message)
                # What a deep reorg has put in doubt is asked about at once.
                if message.replaced or (message.reading and message.reading.has_more):
                    self.want_pass(turn)
                self._rest(turn, message.problem)
            case EffectFailed(Look(), problem):
                ledger.warn(turn, problem)
                FEE_RATE.delete(turn.txn, "")
                self._rest(turn, problem)
            case Advance(start):
                blocks.advance(turn, start, self._policy)
            case Acknowledged(height):
                blocks.acknowledge(turn, height, self._policy)
            case TxNews():
                halting.hear(turn, message)
            case AcceptReorg(force):
                halting.accept(turn, force)
            case _:
                raise Unexpected(message)
        return None

    def begin_pass(self, turn: Turn) -> None:
        txn, state = turn.txn, self.state(turn)
        turn.cancel_timer("poll")
        held, expected = tuple(map(Outpoint, UTXOS.keys(txn))), tuple(EVENTUALITIES.values(txn))
        filings, cursors = watches.filings(txn), CURSORS.need(txn)
        rotation, polls, scripts = state.rotation, state.polls + 1, list[bytes]()
        # Once a broadcast is in the mempool, eager looks only wait for its block.
        unseen = state.eager_looks and any(each.fate is Fate.UNSEEN for each in expected)
        depth = Depth.MEMPOOL if unseen else Depth.TIP
        if state.asked:
            depth, polls, scripts = Depth.FULL, 0, mempool.likely_paid(txn)
        elif polls >= MEMPOOL_POLLS:
            depth, polls = Depth.MEMPOOL, 0
            rotation, scripts = mempool.next_in_turn(txn, rotation)
        retries = bool(state.progress.problem or UNLEARNT.has(txn, TRANSACTIONS_TOPIC))
        if retries or filings != cursors.filings_seen:
            depth = Depth.FULL
        fee_problem = UNLEARNT.get(txn, FEE_TOPIC)
        wants_rate = state.asked or retries or bool(fee_problem and fee_problem.is_outage)
        self.update(turn, asked=False, polls=polls, rotation=rotation)
        turn.effect(Look(tuple(scripts), held, expected, filings, cursors.final, wants_rate, depth))

    def _rest(self, turn: Turn, problem: Problem | None) -> None:
        waiting = any(filed.block is None for filed in EVENTUALITIES.values(turn.txn))
        eager = self.state(turn).eager_looks if waiting else 0
        self.update(turn, eager_looks=max(0, eager - 1))
        turn.cause = ""
        if self.end_pass(turn, problem):
            delay = EAGER_DELAYS[-eager] if eager else self._policy.chain_poll_seconds
            turn.set_timer("poll", delay, Poll())


def _take_in(turn: Turn, looked: Looked) -> None:
    txn, tip = turn.txn, Tip(looked.tip, looked.clock_offset)
    if looked.replaced:
        halting.halt(turn, looked.replaced)
    if TIP.get(txn) != tip:
        TIP.put(txn, "", tip)
        TIMES.put(txn, "median", looked.tip.median_time)
        TIMES.put(txn, "offset", round(looked.clock_offset * 1000))
        FEE_RATE.delete(txn, "")
        turn.tell(MANAGER, tip)
    for finding in looked.findings:
        watches.follow(turn, finding, looked.filings)
    if looked.reading:
        outputs.take_in(txn, looked.reading)
    _note_unlearnt(turn, looked.unlearnt)
    seen = OutputsSeen(looked.unspent, looked.departed)
    try:
        turn.call(WALLET, seen)  # So that whoever waited for this look finds its outputs booked.
    except ChildCrashed:
        turn.tell(WALLET, seen)
    if looked.fee_rate and FEE_RATE.get(txn, "") != str(looked.fee_rate):
        FEE_RATE.put(txn, "", str(looked.fee_rate))
    elif not looked.fee_rate and FEE_TOPIC in looked.unlearnt:
        FEE_RATE.delete(txn, "")
    if looked.exit_rate and EXIT_RATE.get(txn, "") != str(looked.exit_rate):
        EXIT_RATE.put(txn, "", str(looked.exit_rate))
    if has_work(txn):
        turn.tell(FORWARDER, Schedule())
    blocks.take_in(turn, looked)


def _warn_of_time(turn: Turn, looked: Looked) -> None:
    if looked.timing is None:
        return
    if problem := clock_problem(looked.timing):
        ledger.warn(turn, problem)
    stale = tip_problem(looked.timing, looked.tip.block.height)
    if stale and IDENTITY.need(turn.txn).network is not Network.REGTEST:  # That mines on demand.
        ledger.warn(turn, stale)


def _note_unlearnt(turn: Turn, unlearnt: dict[str, Problem | None]) -> None:
    for topic, problem in unlearnt.items():
        if problem is None:
            UNLEARNT.delete(turn.txn, topic)
        elif problem.retry_after or UNLEARNT.get(turn.txn, topic) != problem:
            UNLEARNT.put(turn.txn, topic, problem)
