"""The manager: the one gate to the VTXOs, the relay between them and the rest, their supervisor."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.books.ancestry import place_commitment
from arknode.actors.books.holdings import awaits_commitment, expiry_of, receipt_id
from arknode.actors.flow import PolicyActor
from arknode.actors.policy import BLOCK
from arknode.actors.rules.expiry import deadlines, is_short_lived
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.messages.actions import Resume
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO, UnilateralExit, Vtxo
from arknode.messages.errors import Refused
from arknode.messages.exit import EXIT, Recheck
from arknode.messages.fraud import FRAUD, Patrol
from arknode.messages.pruner import PRUNER, Prune
from arknode.messages.recovery import Expiring
from arknode.messages.runtime import ChildFailed, Problem, Started
from arknode.messages.scanner import Fate, Tip, TxNews
from arknode.messages.vtxo import (
    MANAGER,
    WAKE,
    Admit,
    Amend,
    ExitWanted,
    Fatal,
    Forfeit,
    ForfeitUndone,
    Nudge,
    Recount,
    Redate,
    RefreshWanted,
    Relay,
    Relayed,
    Release,
    Tick,
    VtxoEvent,
    vtxo_address,
)
from arknode.messages.wallet import WALLET
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, OPEN, owned_by
from arknode.storage.ancestry import COMMITMENTS, next_review
from arknode.storage.balance import Category
from arknode.storage.exits import JOBS, has_work
from arknode.storage.fraud import BELOW, CHANGED, is_watching
from arknode.storage.runtime import DUE, readable_timer
from arknode.storage.wallet import TERMS

POKES_PER_BLOCK = 1_000


class Manager(PolicyActor):
    kind = MANAGER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Relay(events, whole):
                return self._relay(turn, events, whole)
            case RefreshWanted():
                turn.tell(WALLET, message)
            case ExitWanted():
                turn.tell(EXIT, message)
            case Tip(header):
                _poke_overtaken(turn, header.median_time)
                self._recount(turn, coins.BY_HEIGHT.keys(turn.txn))
                if has_work(turn.txn):
                    turn.tell(EXIT, Recheck())
                if is_watching(turn.txn):
                    turn.tell(FRAUD, Patrol())
                if next_review(turn.txn, header.median_time):
                    turn.tell(PRUNER, Prune())
            case TxNews():
                self._commitment_moved(turn, message)
                if message.fate is Fate.DEAD:
                    self._void_receipts(turn, message)
            case Started():
                self._recover(turn)
            case Resume():
                pass  # Its receipts wait for the scanner, which forgets nothing.
            case ChildFailed(address, reason):
                # The coin is still ours, so it is never marked failed: it is woken again later.
                outpoint = Outpoint(address.partition("/")[2])
                ledger.warn_of_crashes(turn, address, reason, (outpoint,))
                turn.set_timer(f"nudge:{outpoint}", BLOCK, Nudge(outpoint))
            case Recount():
                self._recount(turn, coins.BY_HEIGHT.keys(turn.txn))
            case Nudge(outpoint):
                turn.tell(vtxo_address(outpoint), Tick())
            case _:
                raise Unexpected(message)
        return None

    def _relay(
        self, turn: Turn, events: tuple[tuple[Outpoint, VtxoEvent], ...], whole: bool
    ) -> Relayed:
        accepted, errors, forfeits = [], {}, []
        for outpoint, event in events:
            try:
                reply = turn.call(vtxo_address(outpoint), event)
            except (Refused, ChildCrashed) as error:
                if whole:
                    raise
                errors[outpoint] = Problem.of(error)
                if isinstance(error, ChildCrashed) and isinstance(event, Release):
                    turn.tell(vtxo_address(outpoint), event)  # Mail is retried; a call is not.
                continue
            accepted.append(outpoint)
            if isinstance(reply, Forfeit):
                forfeits.append(reply.psbt)
            if isinstance(event, Admit):
                self._flag(turn, event.vtxo)
            _keep_exit_in_step(turn, outpoint, event)
            _keep_watch_in_step(turn, outpoint, event)
        return Relayed(tuple(accepted), errors, tuple(forfeits))

    def _recount(self, turn: Turn, keys: Iterable[str]) -> None:
        """Keep the expiry of these coins in step with the height, however fast blocks come."""
        events = tuple(
            (outpoint, Redate(expiry_of(turn.txn, outpoint.txid, turn.now)[0]))
            for outpoint in map(Outpoint, keys)
        )
        if events:
            self._relay(turn, events, whole=False)
            turn.set_timer("recount", BLOCK // 2, Recount())

    def _flag(self, turn: Turn, vtxo: Vtxo) -> None:
        if vtxo.counts_blocks and not turn.has_timer("recount"):
            turn.set_timer("recount", BLOCK // 2, Recount())
        if deadlines(vtxo, self._policy) is None:
            message = f"the expiry of {vtxo.outpoint} is unknown, so it is never refreshed unasked"
            ledger.warn(turn, Problem("expiry_unknown", message), (vtxo.outpoint,))
        elif is_short_lived(vtxo, self._policy):
            message = f"batches last only {vtxo.lifetime} s, so coins are refreshed at half life"
            ledger.warn(turn, Problem("short_batches", message))

    def _recover(self, turn: Turn) -> None:
        """Costs time only for coins in flight or overdue."""
        events: list[tuple[Outpoint, VtxoEvent]] = [
            (coin.vtxo.outpoint, Release(coin.holder))
            for coin in coins.coins_in(turn.txn, Category.RESERVED)
            if not OPEN.has(turn.txn, coin.holder)
        ]
        if self._policy.automatic:
            for key in coins.OVERDUE.keys(turn.txn):
                coins.OVERDUE.delete(turn.txn, key)
                turn.tell(vtxo_address(Outpoint(key)), Tick(due=1))
        else:
            events += [
                (asking, Release(AUTO)) for asking in coins.outpoints_in(turn.txn, Category.ASKING)
            ]
        self._relay(turn, tuple(events), whole=False)
        # Older stores do not say which coins expire at a height, but their operator's unit does.
        in_seconds = TERMS.need(turn.txn).exit_delay.in_seconds
        self._recount(turn, (coins.BY_HEIGHT if in_seconds else coins.VTXOS).keys(turn.txn))

    def _commitment_moved(self, turn: Turn, news: TxNews) -> None:
        """Hold the coins under a commitment while it is in no block, and free them once it is."""
        txn = turn.txn
        known = COMMITMENTS.get(txn, news.txid)
        if known is None:
            return
        place_commitment(txn, news.txid, news.block)
        if news.block is None and known.block is None:
            return
        affected = coins.UNCONFIRMED.keys(txn) if news.block else coins.VTXOS.keys(txn)
        for key in affected:
            vtxo = coins.VTXOS.need(txn, key).vtxo
            if news.txid not in vtxo.commitments:
                continue
            unconfirmed = any(COMMITMENTS.need(txn, id).block is None for id in vtxo.commitments)
            self._relay(turn, ((vtxo.outpoint, Amend(unconfirmed=unconfirmed)),), whole=True)
            if unconfirmed and (receipt := ACTIONS.get(txn, receipt_id(vtxo.outpoint))):
                ledger.reopen(turn, receipt, "its commitment to confirm")
        _finish_receipts(turn)
        ledger.funds_moved(turn)

    def _void_receipts(self, turn: Turn, news: TxNews) -> None:
        reason = f"{news.rival} took an input of commitment {news.txid}, which can never confirm"
        for receipt in owned_by(turn.txn, MANAGER):
            coin = coins.VTXOS.get(turn.txn, outpoint := receipt.outputs[0])
            if coin and news.txid in coin.vtxo.commitments:
                self._relay(turn, ((outpoint, Fatal(reason)),), whole=True)
                if not coins.VTXOS.has(turn.txn, outpoint):  # An exit keeps its coin.
                    ledger.fail(turn, receipt, Problem("commitment_dead", reason))


def _finish_receipts(turn: Turn) -> None:
    """Found from the receipts, since an operation that already held a coin may have spent it."""
    for receipt in owned_by(turn.txn, MANAGER):
        if not awaits_commitment(turn.txn, receipt):
            ledger.finish(turn, receipt)


def _keep_exit_in_step(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    """The holder that an exit overrode can still spend the coin, and a reorg can undo that."""
    if JOBS.has(turn.txn, outpoint):
        if not coins.VTXOS.has(turn.txn, outpoint):
            turn.tell(EXIT, Recheck())
    elif isinstance(event, ForfeitUndone):
        coin = coins.VTXOS.get(turn.txn, outpoint)
        if coin and isinstance(coin.state, UnilateralExit):
            turn.tell(EXIT, ExitWanted(outpoint, coin.state.trigger))


def _keep_watch_in_step(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    """Only a note for the next block, so that a coin that is gone by then costs nothing more."""
    txn = turn.txn
    if coins.VTXOS.has(txn, outpoint):
        new = isinstance(event, Admit | ForfeitUndone)
        if new and coins.VTXOS.need(txn, outpoint).vtxo.preconfirmed:
            CHANGED.put(txn, outpoint)
    elif BELOW.has(txn, f"{outpoint.txid} {outpoint}"):
        CHANGED.put(txn, outpoint)
    else:
        CHANGED.delete(txn, outpoint)


def _poke_overtaken(turn: Turn, median_time: int) -> None:
    """Timers run on the clock, which may be behind the chain."""
    if median_time <= turn.now:
        return
    for key in islice(DUE.keys(turn.txn, "n"), POKES_PER_BLOCK):
        _, address, name = key.split(" ", 2)
        timer = readable_timer(turn.txn, f"{address} {name}")
        if timer and timer.due > median_time:
            break
        if name == WAKE and address.startswith("vtxo/"):
            turn.tell(address, Tick())
        elif timer and isinstance(timer.message, Expiring):
            turn.tell(address, timer.message)
