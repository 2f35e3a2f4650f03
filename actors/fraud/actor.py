"""The fraud watch: exits a preconfirmed coin once a VTXO that it descends from is on chain.

A path can only be published parents first, so one request for its top covers all of it. With
several tops, the new blocks are read to learn which of them to ask about.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice, takewhile

from arknode.actors.books import ledger
from arknode.actors.books.exits import force_exit
from arknode.actors.books.passes import PassActor
from arknode.actors.flow import Rank
from arknode.actors.fraud import forest
from arknode.actors.rules.finality import is_final
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Block
from arknode.messages.codec import Record
from arknode.messages.coins import ExitTrigger, UnilateralExit
from arknode.messages.errors import Cause, NotFound
from arknode.messages.fraud import (
    FRAUD,
    Endangered,
    Follow,
    Guard,
    Inspect,
    Inspected,
    Moved,
    Patrol,
    Sift,
    Sifted,
    Watching,
)
from arknode.messages.progress import Progress
from arknode.messages.runtime import EffectFailed, Problem, Started
from arknode.messages.vtxo import MANAGER, Amend, Recount
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.coins import VTXOS
from arknode.storage.exits import ENDED_JOBS
from arknode.storage.fraud import (
    ALARMS,
    ANSWERED,
    CHANGED,
    GUARDED,
    TOPS,
    TURNS,
    WATCHED,
    is_watching,
)
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import ordinal
from arknode.storage.wallet import TIP

TOPS_PER_BLOCK = 50
RETRY_SECONDS = 3600
COINS_PER_TURN = 500
MAX_SIFTED = 6
"""Blocks. After a longer absence every top is asked about."""


class FraudWatch(PassActor[Watching]):
    kind = FRAUD
    rank = Rank.KEEPER
    blank = Watching(Progress())

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Looking" if isinstance(state, Watching) and state.progress.busy else "Idle"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Started():
                forest.ask_again_for_blocks(turn.txn)
                if self.state(turn).progress.busy or is_watching(turn.txn):
                    self.restart_pass(turn)
            case Patrol():
                return self.want_pass(turn)
            case Follow():
                self.begin_pass(turn)
            case Guard(outpoint, owner):
                _guard(turn, outpoint, owner)
            case Sifted(tip, touched):
                _pass_blocks(turn, tip, touched)
                self.begin_pass(turn)
            case EffectFailed(Sift(_, tip)):
                _pass_blocks(turn, tip, None)
                self.begin_pass(turn)
            case Inspected(problem=problem):
                self._take_in(turn, message)
                if problem:
                    self._put_off(turn, problem)
                else:
                    self.begin_pass(turn)
            case EffectFailed(Inspect(), problem):
                self._put_off(turn, problem)
            case _:
                raise Unexpected(message)
        return None

    def begin_pass(self, turn: Turn) -> None:
        _follow_coins(turn)
        if not CHANGED.is_empty(turn.txn):
            turn.set_timer("follow", 0, Follow())
            return
        turn.cancel_timer("follow")
        _answer_alarms(turn)
        state = _top_up(turn)
        if state.tip and state.tip != state.read_to:
            behind = state.tip.height - state.read_to.height if state.read_to else 0
            tops_outnumber = len(list(islice(TOPS.keys(turn.txn), MAX_SIFTED + 1))) > behind
            if state.read_to and 0 < behind <= MAX_SIFTED and tops_outnumber:
                turn.effect(Sift(state.read_to, state.tip))
                return
            state = _pass_blocks(turn, state.tip, None)
        due = takewhile(lambda row: row[0] < ordinal(state.unread_round), TURNS.items(turn.txn))
        if tops := tuple(txid for _, txid in islice(due, min(state.allowance, TOPS_PER_BLOCK))):
            turn.effect(Inspect(tops))
        else:
            self.end_pass(turn)

    def _put_off(self, turn: Turn, problem: Problem) -> None:
        """The tops that went unanswered are still due, and the others' news is acted on now."""
        _answer_alarms(turn)
        ledger.warn(turn, problem)
        turn.set_timer("retry", max(self._policy.chain_poll_seconds, problem.retry_after), Patrol())
        self.end_pass(turn, problem)

    def _take_in(self, turn: Turn, news: Inspected) -> None:
        txn, state = turn.txn, FraudWatch.state(turn)
        spent = max(0 if news.problem else 1, len(news.quiet) + len(news.moved))
        quiet = [txid for txid in news.quiet if TOPS.has(txn, txid)]
        placed = {txid for txid in quiet if forest.place(txn, txid, None)}
        undecided = []
        for moved in (moved for moved in news.moved if TOPS.has(txn, moved.txid)):
            txid, block = moved.txid, moved.spender.block
            is_own, final = moved.spender.txid == txid, is_final(block, news.tip, self._policy)
            if forest.place(txn, txid, block if is_own else None):
                placed.add(txid)
            # A payment's step stops a delay, which a reorg would set running again.
            if not (final or (is_own and WATCHED.need(txn, txid).in_tree)):
                undecided.append(txid)
                continue
            forest.dequeue(txn, txid)
            if not is_own:
                _cut_off(turn, moved)
        _redate_below(turn, placed)
        for txid in (*news.quiet, *undecided):
            if TOPS.has(txn, txid):
                forest.enqueue(txn, txid, state.round)
        # One that is in a block moves only in a reorg, and that makes every top due.
        mined = {moved.txid for moved in news.moved if moved.spender.txid == moved.txid}
        due = (txid for txid in (*state.unsettled, *undecided) if txid not in mined)
        unsettled = tuple(dict.fromkeys(due))
        turn.become(replace(state, allowance=max(0, state.allowance - spent), unsettled=unsettled))


def _redate_below(turn: Turn, placed: set[str]) -> None:
    """An exit may be out of reach, so each coin must know by when a refresh has to save it."""
    for txid in () if ALARMS.is_empty(turn.txn) else sorted(placed):
        if placed.isdisjoint(WATCHED.need(turn.txn, txid).parents):
            turn.tell(MANAGER, Recount(txid))


def _top_up(turn: Turn) -> Watching:
    """Each block allows so many requests, those that passed while the node was away included."""
    state, tip = FraudWatch.state(turn), TIP.get(turn.txn)
    if tip and (block := tip.header.block) != state.tip:
        blocks = max(1, block.height - (state.tip.height if state.tip else 0))
        state = replace(state, tip=block, allowance=blocks * TOPS_PER_BLOCK, round=state.round + 1)
        turn.become(state)
    return state


def _pass_blocks(turn: Turn, tip: Block, touched: tuple[str, ...] | None) -> Watching:
    """Make due the tops that the blocks up to `tip` may have moved.

    A touched one is asked about twice, as a server's index can lag behind its blocks. The top that
    has waited longest is asked about too, so that no mistake lasts for ever.
    """
    txn, state = turn.txn, FraudWatch.state(turn)
    oldest = [txid for _, txid in islice(TURNS.items(txn), 0 if touched is None else 1)]
    for txid in (*(touched or ()), *state.unsettled, *oldest):
        if TOPS.has(txn, txid):
            forest.enqueue(txn, txid, 0)
    unread = state.round if touched is None else state.unread_round
    turn.become(state := replace(state, read_to=tip, unread_round=unread, unsettled=touched or ()))
    return state


def _guard(turn: Turn, outpoint: Outpoint, owner: str) -> None:
    if not owner:
        GUARDED.delete(turn.txn, outpoint)
    elif ANCESTORS.has(turn.txn, outpoint.txid):
        GUARDED.put(turn.txn, outpoint, owner)
    else:
        raise NotFound(f"the ancestry of {outpoint} is not stored")
    CHANGED.put(turn.txn, outpoint)


def _follow_coins(turn: Turn) -> None:
    """New coins first, so that a payment's change keeps the ancestors that its inputs let go."""
    txn, gone = turn.txn, []
    for outpoint in map(Outpoint, islice(CHANGED.keys(txn), COINS_PER_TURN)):
        CHANGED.delete(txn, outpoint)
        coin = VTXOS.get(txn, outpoint)
        if GUARDED.has(txn, outpoint) or (coin and coin.vtxo.preconfirmed and not coin.vtxo.swept):
            forest.add(txn, outpoint)
        else:
            gone.append(outpoint)
    for outpoint in gone:
        forest.remove(txn, outpoint)


def _answer_alarms(turn: Turn) -> None:
    """An exit that could not start is tried again once its fees may be within reach."""
    txn = turn.txn
    if ALARMS.is_empty(txn):
        return
    funds = 1 + sum(utxo.amount for utxo in fee_funds(txn))
    for outpoint, leaf in forest.dependants(txn, ALARMS.keys(txn)):
        had, coin = ANSWERED.get(txn, outpoint), VTXOS.get(txn, outpoint)
        if had != funds:
            ANSWERED.put(txn, outpoint, funds)
        if owner := GUARDED.get(txn, outpoint):
            if not had:
                turn.tell(owner, Endangered(outpoint, leaf))
        elif coin is None or isinstance(coin.state, UnilateralExit):
            continue
        elif funds > had or (funds > 1 and _fees_may_have_fallen(turn, outpoint)):
            message = f"{leaf}, an ancestor of {outpoint}, is on chain, so the coin must exit"
            ledger.warn(turn, Problem("fraud", message), (outpoint,))
            force_exit(turn, outpoint, ExitTrigger.FRAUD)


def _fees_may_have_fallen(turn: Turn, outpoint: Outpoint) -> bool:
    job = ENDED_JOBS.get(turn.txn, outpoint)
    if not (job and job.problem and job.problem.code == Cause.INSUFFICIENT_FUNDS):
        return False
    return not 0 <= turn.now - ledger.get(turn.txn, job.action).updated_at < RETRY_SECONDS


def _cut_off(turn: Turn, moved: Moved) -> None:
    """A rival has taken the output that a path hangs from, so no coin below it can exit."""
    txn, by = turn.txn, moved.spender.txid
    for outpoint, _ in forest.dependants(txn, [moved.txid]):
        if owner := GUARDED.get(txn, outpoint):
            turn.tell(owner, Endangered(outpoint, by, lost=True))
        elif moved.swept:
            ledger.relay(turn, [outpoint], Amend(swept=True), whole=False)
            CHANGED.put(txn, outpoint)
        else:
            message = f"{by} has spent an input of {moved.txid}, so {outpoint} cannot exit"
            ledger.warn(turn, Problem("rival_spend", f"{message}: refresh it"), (outpoint,))
