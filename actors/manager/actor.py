"""The manager: the one gate to the VTXOs, the relay between them and the rest, their supervisor."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from arknode.actors.books import ledger
from arknode.actors.flow import Flows, PolicyActor, Rank
from arknode.actors.manager import dating
from arknode.actors.policy import BLOCK
from arknode.actors.rules.expiry import deadlines, is_short_lived
from arknode.actors.rules.true_time import TOLERANCE
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.messages.actions import Resume
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO, Vtxo
from arknode.messages.errors import Refused
from arknode.messages.exit import EXIT
from arknode.messages.reaper import REAPER
from arknode.messages.recovery import RECOVERY
from arknode.messages.runtime import ChildFailed, ClockSetBack, Problem, Started
from arknode.messages.scanner import Tip, TxNews
from arknode.messages.vtxo import (
    MANAGER,
    RECEIPTS,
    WAKE,
    Admit,
    ExitWanted,
    ExpiryNear,
    Forfeit,
    Nudge,
    Recall,
    Recount,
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
from arknode.storage.actions import OPEN
from arknode.storage.balance import Category
from arknode.storage.runtime import DUE, TIMERS, readable_timer

WAKES_PER_BLOCK = 1_000


class Manager(PolicyActor):
    kind = MANAGER
    rank = Rank.MANAGER
    singleton = minds_clock = True

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Relay(events, whole):
                return self._relay(turn, events, whole)
            case RefreshWanted():
                turn.tell(WALLET, message)
            case ExitWanted():
                turn.tell(EXIT, message)
            case Recall():
                turn.tell(REAPER, message)
            case ExpiryNear(outpoint, left) if coins.VTXOS.has(turn.txn, outpoint):
                when = f"expires in {left / 3600:.1f} h" if left > 0 else "has expired"
                text = f"{outpoint} {when}, and this wallet is watch-only"
                problem = Problem("near_expiry", f"{text}: refresh it where the seed is")
                ledger.warn(turn, problem, (outpoint,), always=True)
            case ExpiryNear():
                turn.tell(RECOVERY, message)
            case Tip(header):
                _wake_overdue(turn, header.median_time)
                self._redate(turn, coins.BY_HEIGHT.keys(turn.txn))
                for flow in Flows.of(turn):
                    flow.on_block(turn, header)
            case TxNews():
                turn.tell(RECEIPTS, message)  # A watch that release 0.1.0 filed.
            case Started():
                self._recover(turn)
            case Resume():
                pass  # It is the owner of the receipts that release 0.1.0 stored.
            case ChildFailed(address, reason):
                # The coin is still ours, so it is never marked failed: it is woken again later.
                outpoint = Outpoint(address.partition("/")[2])
                ledger.warn_of_crashes(turn, address, reason, (outpoint,))
                turn.set_timer(f"nudge:{outpoint}", BLOCK, Nudge(outpoint))
            case Recount(commitment) if commitment:
                self._redate(turn, dating.coins_under(turn.txn, commitment))
            case Recount():
                self._redate(turn, coins.BY_HEIGHT.keys(turn.txn))
            case ClockSetBack(seconds):
                if seconds > TOLERANCE:
                    self._redate(turn, coins.COINS.keys(turn.txn))
                    for outpoint in coins.outpoints_in(turn.txn, Category.RECOVERABLE):
                        turn.tell(vtxo_address(outpoint), Tick())  # It may not have expired.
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
            for flow in Flows.of(turn):
                flow.on_coin(turn, outpoint, event)
        return Relayed(tuple(accepted), errors, tuple(forfeits))

    def _redate(self, turn: Turn, keys: Iterable[str]) -> None:
        """Keep the expiry of these coins in step with the chain, however fast blocks come."""
        events = dating.redatings(turn, keys)
        self._relay(turn, events, whole=False)
        if events and not coins.BY_HEIGHT.is_empty(turn.txn):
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
        coins.date_old_coins(turn.txn)
        events: list[tuple[Outpoint, VtxoEvent]] = [
            (coin.vtxo.outpoint, Release(coin.holder))
            for coin in coins.coins_in(turn.txn, Category.RESERVED)
            if not OPEN.has(turn.txn, coin.holder)
        ]
        if self._policy.automatic:
            for key in coins.OVERDUE.keys(turn.txn):
                turn.tell(vtxo_address(Outpoint(key)), Tick(due=1))
            for held in map(vtxo_address, coins.outpoints_in(turn.txn, Category.RESERVED)):
                if not TIMERS.has(turn.txn, f"{held} {WAKE}"):  # 0.1.0 set none once it had signed.
                    turn.tell(held, Tick(due=1))
        else:
            events += [
                (asking, Release(AUTO)) for asking in coins.outpoints_in(turn.txn, Category.ASKING)
            ]
        self._relay(turn, tuple(events), whole=False)
        self._redate(turn, dating.mend_old_store(turn))


def _wake_overdue(turn: Turn, median_time: int) -> None:
    """Timers run on the clock, which may be behind the chain."""
    if median_time <= turn.now:
        return
    for key in islice(DUE.keys(turn.txn, "n"), WAKES_PER_BLOCK):
        _, address, name = key.split(" ", 2)
        timer = readable_timer(turn.txn, f"{address} {name}")
        if timer and timer.due > median_time:
            break
        if name == WAKE and address.startswith("vtxo/"):
            turn.tell(address, Tick())
