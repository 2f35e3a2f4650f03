"""The chain watcher: follows the tip, our on-chain outputs, and the transactions we expect."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors import ledger
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import scripts_for
from arknode.messages.chain import Block
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.scanner import (
    SCANNER,
    Eventuality,
    Fate,
    Finding,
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
from arknode.messages.wallet import WALLET, Progress, Ticket
from arknode.protocol.outpoint import Outpoint
from arknode.storage.balance import TIMES
from arknode.storage.coins import UTXOS
from arknode.storage.wallet import EVENTUALITIES, TIP

EAGER_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)


class Scanner(DurableActor):
    kind = SCANNER
    singleton = True

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Looking" if isinstance(state, Scanning) and state.progress.busy else "Idle"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        state = turn.state_as(Scanning) or Scanning(Progress())
        match message:
            case Started():
                turn.become(Scanning(state.progress.restarted()))
                _look(turn)
            case Eventuality(txid, owner):
                if not EVENTUALITIES.has(turn.txn, f"{txid} {owner}"):
                    filed = replace(message, cause=turn.cause)
                    EVENTUALITIES.put(turn.txn, f"{txid} {owner}", filed)
            case Forget(txid, owner):
                EVENTUALITIES.delete(turn.txn, f"{txid} {owner}")
            case LookNow(eager):
                return _want(
                    turn, replace(state, eager_looks=len(EAGER_DELAYS)) if eager else state
                )
            case Poll():
                _want(turn, state)
            case Looked():
                self._take_in(turn, message)
                self._rest(turn, state, None)
            case EffectFailed(Look(), problem):
                ledger.warn(turn, problem)
                self._rest(turn, state, problem)
            case _:
                raise Unexpected(message)
        return None

    def _rest(self, turn: Turn, state: Scanning, problem: Problem | None) -> None:
        progress = state.progress.done(problem)
        expected = EVENTUALITIES.values(turn.txn)
        eager = state.eager_looks if any(filed.block is None for filed in expected) else 0
        turn.become(Scanning(progress, max(0, eager - 1)))
        turn.cause = ""
        if progress.busy:
            _look(turn)
        else:
            delay = EAGER_DELAYS[-eager] if eager else self._policy.chain_poll_seconds
            turn.set_timer("poll", delay, Poll())

    def _take_in(self, turn: Turn, looked: Looked) -> None:
        txn, tip = turn.txn, Tip(looked.tip, looked.clock_offset)
        if TIP.get(txn) != tip:
            TIP.put(txn, "", tip)
            TIMES.put(txn, "median", looked.tip.median_time)
            TIMES.put(txn, "offset", round(looked.clock_offset * 1000))
            turn.tell(MANAGER, tip)
        for finding in looked.findings:
            news = self._judge(finding, looked.tip.block)
            for key, filed in EVENTUALITIES.items(txn, f"{finding.txid} "):
                if (filed.fate, filed.block) == (news.fate, news.block):
                    continue
                if news.fate in (Fate.FINAL, Fate.DEAD):
                    EVENTUALITIES.delete(txn, key)
                else:
                    EVENTUALITIES.put(txn, key, replace(filed, fate=news.fate, block=news.block))
                turn.cause = filed.cause
                turn.tell(filed.owner, news)
        turn.cause = ""
        if looked.unspent or looked.departed:
            turn.tell(WALLET, OutputsSeen(looked.unspent, looked.departed))

    def _judge(self, finding: Finding, tip: Block) -> TxNews:
        def is_final(block: Block | None) -> bool:
            depth = tip.height - block.height + 1 if block else 0
            return depth >= self._policy.final_confirmations

        seen, rival = finding.sighting, finding.rival
        if seen and seen.block:
            fate = Fate.FINAL if is_final(seen.block) else Fate.CONFIRMED
            return TxNews(finding.txid, fate, seen.block)
        if seen:
            return TxNews(finding.txid, Fate.MEMPOOL)
        fate = Fate.DEAD if rival and is_final(rival.block) else Fate.UNSEEN
        return TxNews(finding.txid, fate, rival=rival.txid if rival else "")


def _want(turn: Turn, state: Scanning) -> Ticket:
    progress, ticket = state.progress.wanted()
    turn.become(replace(state, progress=progress))
    if not state.progress.busy:
        _look(turn)
    return ticket


def _look(turn: Turn) -> None:
    txn = turn.txn
    turn.cancel_timer("poll")
    scripts = scripts_for(txn, Purpose.BOARDING) + scripts_for(txn, Purpose.ONCHAIN)
    held = tuple(map(Outpoint, UTXOS.keys(txn)))
    turn.effect(Look(tuple(scripts), held, tuple(EVENTUALITIES.values(txn))))
