"""The settler: takes large receipts and deposits into a batch unasked, where the policy says so.

Each coin has one timer, which runs until the coin has been through a batch or is paid away.
"""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import BLOCK
from arknode.actors.receipts.following import change_of
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Status
from arknode.messages.codec import Record
from arknode.messages.coins import Coin, Expired, Live, Purpose, Spending, Spent, Terminal, Utxo
from arknode.messages.errors import Cause, FeeTooHigh, Refused
from arknode.messages.receipts import SETTLER, Settle
from arknode.messages.rotation import StartAction
from arknode.messages.runtime import Problem, Started
from arknode.messages.wallet import WALLET, Board, Refresh, Request
from arknode.protocol.outpoint import Outpoint
from arknode.storage.backup import is_reconciling
from arknode.storage.coins import UTXOS, find_coin
from arknode.storage.receipts import DEFERRED
from arknode.storage.scanner import halt_problem
from arknode.storage.wallet import CLOSING

RETRY = backoff(BLOCK, 6 * BLOCK)
BUSY_SECONDS = 5
_FOR_GOOD = (
    Cause.AMOUNT_TOO_LOW,
    Cause.AMOUNT_TOO_HIGH,
    Cause.DEPOSIT_EXPIRED,
    Cause.SIGNER_RETIRED,
)


class Settler(PolicyActor):
    kind = SETTLER
    rank = Rank.STARTER
    singleton = True

    def receive(self, turn: Turn, message: Record) -> None:
        txn, turn.cause = turn.txn, ""
        match message:
            case Started():
                self._resume(turn)
            case Settle(at) if not self._policy.automatic or CLOSING.has(txn, ""):
                DEFERRED.put(txn, at, message)
            case Settle() if is_reconciling(txn) or halt_problem(txn):
                _again(turn, message, BLOCK)
            case Settle(at):
                if self._policy.auto_board and (utxo := UTXOS.get(txn, at)):
                    _board(turn, message, utxo)
                elif self._policy.settle_above and (coin := find_coin(txn, at)):
                    self._refresh(turn, message, coin)
            case _:
                raise Unexpected(message)

    def _resume(self, turn: Turn) -> None:
        if not self._policy.automatic:
            return
        for at, wanted in DEFERRED.items(turn.txn):
            DEFERRED.delete(turn.txn, at)
            _again(turn, wanted, 0)
        for utxo in UTXOS.values(turn.txn) if self._policy.auto_board else ():
            if utxo.lock.purpose is Purpose.BOARDING and utxo.block and not utxo.holder:
                _again(turn, Settle(utxo.outpoint, utxo.amount), 0)

    def _refresh(self, turn: Turn, wanted: Settle, coin: Coin) -> None:
        state = coin.state
        if isinstance(state, Spent):
            for heir in change_of(turn.txn, state.by):
                _again(turn, replace(wanted, outpoint=heir), 0)
        elif isinstance(state, Terminal) or not coin.vtxo.preconfirmed:
            pass
        elif not isinstance(state, Live | Expired):
            _again(turn, wanted, BUSY_SECONDS if isinstance(state, Spending) else BLOCK)
        elif coin.refresh_after > turn.now:  # Such as when the operator takes no coin this young.
            _again(turn, wanted, coin.refresh_after - turn.now)
        else:
            # By the receipt's amount, as its change may be far larger.
            cap = 0 if self._policy.settle_when_free else self._policy.fee_cap(wanted.amount)
            _start(turn, wanted, Refresh((wanted.outpoint,), urgent=True), cap)


def _board(turn: Turn, wanted: Settle, utxo: Utxo) -> None:
    if utxo.holder:
        _again(turn, wanted, BLOCK)
    else:
        _start(turn, wanted, Board((utxo.outpoint,)), None)


def _start(turn: Turn, wanted: Settle, request: Request, cap: int | None) -> None:
    action = Action(turn.fresh_id(), request.KIND, int(turn.now), WALLET, automatic=True)
    wanted = replace(wanted, tries=wanted.tries + 1)
    try:
        with turn.atomic():
            turn.cause = action.id
            start = StartAction(replace(action, request=request, max_fee=cap))
            started = turn.call_for(WALLET, start, Action)
            if started.status is Status.FAILED and started.problem:
                raise started.problem.refusal()
    except Refused as refusal:
        if cap != 0 or refusal.code not in FeeTooHigh.codes:
            _warn(turn, request, wanted.outpoint, refusal)
        if refusal.code in _FOR_GOOD:
            return
    finally:
        turn.cause = ""
    _again(turn, wanted, RETRY.delay(wanted.tries))


def _warn(turn: Turn, request: Request, at: Outpoint, refusal: Refused) -> None:
    message = f"cannot {request.KIND} {at} unasked: {refusal.message}"
    ledger.warn(turn, Problem(refusal.code, message), (at,))


def _again(turn: Turn, wanted: Settle, delay: float) -> None:
    turn.set_timer(wanted.outpoint, delay, wanted)
