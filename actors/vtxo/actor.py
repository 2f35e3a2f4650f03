"""The shell around the VTXO lifecycle: its record, its indexes and its one timer."""

from __future__ import annotations

from arknode.actors.books.exits import may_afford_now
from arknode.actors.books.holders import is_unsigned, spent_for
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import BLOCK
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.vtxo.machine import FOR_ANY_COIN, Facts, advance, refusal
from arknode.actors.vtxo.timing import as_change_of, next_wake
from arknode.messages.codec import Record
from arknode.messages.coins import AUTO, Coin, Expired, Live, Terminal, Vtxo
from arknode.messages.errors import NotFound
from arknode.messages.fraud import FRAUD, Guard
from arknode.messages.frozen import replace
from arknode.messages.vtxo import (
    MANAGER,
    WAKE,
    Admit,
    ExitWanted,
    ExpiryNear,
    Recall,
    RefreshWanted,
    Tick,
    VtxoEvent,
    Withdraw,
)
from arknode.protocol.outpoint import Outpoint
from arknode.storage import assets
from arknode.storage.balance import expiry_time
from arknode.storage.coins import ENDED_COINS, OVERDUE, reindex


class VtxoActor(PolicyActor):
    kind = "vtxo"
    rank = Rank.VTXO
    supervisor = MANAGER

    @classmethod
    def label(cls, state: Record | None) -> str:
        return type(state.state).__name__ if isinstance(state, Coin) else "-"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        if not isinstance(message, VtxoEvent):
            raise Unexpected(message)
        coin = turn.state_as(Coin) or ENDED_COINS.get(turn.txn, turn.key)
        now = expiry_time(turn.txn, turn.now)
        if isinstance(message, Admit):
            self._admit(turn, coin, message.vtxo, now)
            return None
        if coin is None or not (coin.vtxo.lock.in_balance or isinstance(message, FOR_ANY_COIN)):
            raise NotFound(f"the wallet has no VTXO {turn.key}")
        if isinstance(message, Withdraw):
            if not isinstance(coin.state, Live | Expired) and coin.holder != AUTO:
                raise refusal(coin, message, False)
            _reindex(turn, coin, None)
            OVERDUE.delete(turn.txn, turn.key)
            turn.retire()
            return None
        facts = Facts()
        if isinstance(message, Tick):
            OVERDUE.delete(turn.txn, turn.key)
            at = coin.vtxo.outpoint
            affordable = coin.exit_barred and may_afford_now(turn.txn, at, turn.now, self._policy)
            facts = Facts(is_unsigned(turn.txn, coin.holder), affordable)
            message = replace(message, late=bool(message.due) and now > message.due + BLOCK)
        step = advance(coin, message, now, self._policy, facts)
        acts = isinstance(step.notice, RefreshWanted | Recall | ExitWanted)
        if isinstance(message, Tick) and acts and not self._policy.automatic:
            OVERDUE.put(turn.txn, turn.key)  # The next node that works unprompted wakes it.
            return None
        if isinstance(step.notice, ExpiryNear) and coin.vtxo.lock.in_balance:
            OVERDUE.put(turn.txn, turn.key)  # For when the wallet is given a signer.
        if step.coin != coin or isinstance(message, Tick):
            self._store(turn, coin, step.coin, now)
        if step.notice:
            turn.tell(MANAGER, step.notice)
        return step.reply

    def _admit(self, turn: Turn, known: Coin | None, vtxo: Vtxo, now: int) -> None:
        if known:
            if known.vtxo.lock.in_balance or not vtxo.lock.in_balance:
                return
            turn.tell(FRAUD, Guard(vtxo.outpoint))  # Its script has turned out to be the wallet's.
        level = urgency(vtxo, now, self._policy)
        coin = Coin(vtxo, Expired() if level is Urgency.EXPIRED else Live())
        if level is Urgency.CRITICAL:
            coin = as_change_of(coin, spent_for(turn.txn, vtxo))
        self._store(turn, known, coin, now)

    def _store(self, turn: Turn, old: Coin | None, new: Coin, now: int) -> None:
        _reindex(turn, old, new)
        if isinstance(new.state, Terminal):
            turn.retire(new)
            ENDED_COINS.put(turn.txn, turn.key, new)
            return
        if old and isinstance(old.state, Terminal):
            ENDED_COINS.delete(turn.txn, turn.key)
        turn.become(new)
        wake = next_wake(new, now, self._policy)
        if wake is None:
            turn.cancel_timer(WAKE)
        else:
            cause, turn.cause = turn.cause, ""  # Its expiry is no part of the operation in hand.
            turn.set_timer(WAKE, max(0, wake - now), Tick(max(wake, now)))
            turn.cause = cause


def _reindex(turn: Turn, old: Coin | None, new: Coin | None) -> None:
    if (old and old.vtxo.assets) or (new and new.vtxo.assets):
        assets.note(turn.txn, Outpoint(turn.key), new)
    reindex(turn.txn, old, new)
