"""Moving coins off an old key of ours, or off one that the operator has deprecated."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from arknode.actors.books import addresses, ledger
from arknode.actors.books.holdings import receipt_id
from arknode.actors.books.stranded import freed_deposit
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rotation.origins import origins
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import ChildCrashed, Turn
from arknode.messages.actions import Action, Event, Kind, Status
from arknode.messages.coins import Live, Purpose, Utxo, Vtxo
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.errors import Cause, Refused
from arknode.messages.onchain import ONCHAIN, Order, Transact
from arknode.messages.rotation import Forward, StartAction
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import Amend
from arknode.messages.wallet import WALLET, Board, Refresh, Request
from arknode.storage import coins
from arknode.storage.actions import ACTIONS
from arknode.storage.onchain import is_mature
from arknode.storage.rotation import (
    DEPRECATED_AT,
    FORWARDS,
    RETURN_ADDRESSES,
    cutoff_of,
    epoch_count,
    held_under,
    stage_of,
)
from arknode.storage.scanner import CURSORS, note_block
from arknode.storage.txn import View
from arknode.storage.wallet import EVENTUALITIES, TERMS, tip_height

AT_ONCE = 100
_SLOWEST_RETRY = 144 * BLOCK
_TOO_SMALL = (Cause.AMOUNT_TOO_LOW, Cause.DUST)


def start_due(turn: Turn, rate: float | None, policy: Policy) -> None:
    """Each coin goes as a movement of its own, which names where the coin came from."""
    room = AT_ONCE - _review(turn, policy)
    ready = (coin for coin in _under_old_keys(turn, policy) if _is_ready(turn, coin, rate))
    due = list(islice(ready, max(0, room)))
    known = {coin.outpoint: FORWARDS.get(turn.txn, coin.outpoint) for coin in due}
    found = origins(turn.txn, [outpoint for outpoint, forward in known.items() if not forward])
    for coin in due:
        blank = Forward(coin.outpoint, coin.lock.key.epoch, found.get(coin.outpoint, ""))
        _start(turn, coin, known[coin.outpoint] or blank, rate, policy)


def report(turn: Turn, height: int, policy: Policy) -> None:
    """Announce a forward a window after its own transaction became final, and only then."""
    txn = turn.txn
    for forward in FORWARDS.values(txn):
        action = ACTIONS.get(txn, forward.action) if forward.action else None
        if action is None or action.status is not Status.SUCCESSFUL:
            continue
        if forward.report_at is None and EVENTUALITIES.is_empty(txn, f"{action.txid} "):
            FORWARDS.put(txn, forward.source, replace(forward, report_at=height + policy.window))
            note_block(txn, height + policy.window)
        elif forward.report_at is not None and forward.report_at <= height:
            FORWARDS.delete(txn, forward.source)
            message = f"the coins of movement {forward.origin} are under the new key"
            event = Event(0, "forward_final", 0, action.id, action.amount, action.label)
            saved = RETURN_ADDRESSES.get(txn, forward.origin) or ""
            event = replace(event, outpoints=action.outputs, message=message, return_address=saved)
            ledger.emit(turn, event)


def _review(turn: Turn, policy: Policy) -> int:
    """Put off those that failed, forget coins that left otherwise, and count those under way."""
    txn, running = turn.txn, 0
    for forward in FORWARDS.values(txn):
        action = ACTIONS.get(txn, forward.action) if forward.action else None
        boarding = action and action.status is Status.PENDING and isinstance(action.request, Board)
        if boarding and freed_deposit(txn, forward.source):
            FORWARDS.put(txn, forward.source, replace(forward, action=""))  # Now it goes on chain.
        elif action and action.status in (Status.PENDING, Status.SUCCESSFUL):
            running += action.status is Status.PENDING
        elif action:
            _put_off(turn, forward, policy)
        elif not (coins.VTXOS.has(txn, forward.source) or coins.UTXOS.has(txn, forward.source)):
            FORWARDS.delete(txn, forward.source)
    return running


def _under_old_keys(turn: Turn, policy: Policy) -> Iterator[Vtxo | Utxo]:
    txn, tip, leaving = turn.txn, tip_height(turn.txn), list[bytes]()
    for old in TERMS.need(txn).deprecated:
        if not DEPRECATED_AT.has(txn, old.key.hex()):
            DEPRECATED_AT.put(txn, old.key.hex(), tip)
        # We may not be running later, so with a date to meet there is no waiting.
        if old.cutoff or tip >= DEPRECATED_AT.get(txn, old.key.hex()) + policy.final_confirmations:
            leaving.append(old.key)
    for number in range(epoch_count(txn)):
        if stage_of(txn, number).forwards:
            yield from held_under(txn, number)
        else:
            for signer in leaving:
                yield from held_under(txn, number, signer)


def _is_ready(turn: Turn, coin: Vtxo | Utxo, rate: float | None) -> bool:
    txn = turn.txn
    forward = FORWARDS.get(txn, coin.outpoint)
    if forward and (forward.action or 0 < forward.retry_at - turn.now <= _SLOWEST_RETRY):
        return False
    if isinstance(coin, Vtxo):  # An expired one asks for its own refresh.
        return isinstance(coins.VTXOS.need(txn, coin.outpoint).state, Live) and not coin.unconfirmed
    is_final = coin.block is not None and coin.block.height < CURSORS.need(txn).next_to_check
    return is_final and not coin.holder and (rate is not None or not _goes_on_chain(txn, coin))


def _goes_on_chain(view: View, utxo: Utxo) -> bool:
    return utxo.lock.purpose is Purpose.ONCHAIN or is_mature(view, utxo)


def _start(
    turn: Turn, coin: Vtxo | Utxo, forward: Forward, rate: float | None, policy: Policy
) -> None:
    origin = ACTIONS.get(turn.txn, forward.origin) if forward.origin else None
    cap = policy.fee_cap(coin.amount)
    # Strangers choose what they send, so it is not moved at a cost of over half its worth.
    is_marginal = forward.origin == receipt_id(coin.outpoint) and coin.amount // 2 < cap
    action = Action(
        turn.fresh_id(),
        Kind.FORWARD,
        int(turn.now),
        WALLET,
        label=origin.label if origin else "",
        automatic=True,
        max_fee=coin.amount // 2 if is_marginal else cap,
        origin=forward.origin,
    )
    turn.cause = action.id
    try:
        _check_cutoff(turn, coin)
        with turn.atomic():
            _move(turn, coin, action, rate)
        FORWARDS.put(turn.txn, coin.outpoint, replace(forward, action=action.id, dropped=False))
    except (Refused, ChildCrashed) as error:
        dropped = error.code in _TOO_SMALL or (error.code == Cause.FEE_TOO_HIGH and is_marginal)
        _put_off(turn, replace(forward, dropped=dropped), policy)
        if not dropped:
            problem = Problem(error.code, f"cannot forward {coin.outpoint}: {error.message}")
            ledger.warn(turn, problem, (coin.outpoint,))
    turn.cause = ""


def _check_cutoff(turn: Turn, coin: Vtxo | Utxo) -> None:
    cutoff = cutoff_of(TERMS.need(turn.txn), coin.lock.signer)
    if isinstance(coin, Vtxo) and cutoff and cutoff <= turn.now:
        reason = Dispute(DisputeCause.SIGNER_RETIRED)
        ledger.relay(turn, [coin.outpoint], Amend(dispute=reason))  # No payment may choose it.
        raise Refused(f"{reason}; exit it, or recover it once it has expired", Cause.SIGNER_RETIRED)


def _move(turn: Turn, coin: Vtxo | Utxo, action: Action, rate: float | None) -> None:
    if isinstance(coin, Vtxo):
        in_round(turn, action, Refresh((coin.outpoint,)))
    elif _goes_on_chain(turn.txn, coin):
        home = addresses.to_onchain_wallet(turn)
        turn.call(ONCHAIN, Transact(action, Order((), (coin.outpoint,), home, rate)))
    else:
        in_round(turn, action, Board((coin.outpoint,)))


def in_round(turn: Turn, action: Action, request: Request) -> None:
    """Have the wallet compose it. One that would fail at once is refused, and leaves nothing."""
    with turn.atomic():
        started = turn.call_for(WALLET, StartAction(replace(action, request=request)), Action)
        if started.status is Status.FAILED and started.problem:
            raise started.problem.refusal()


def _put_off(turn: Turn, forward: Forward, policy: Policy) -> None:
    waits = backoff(policy.refresh_retry_blocks * BLOCK, _SLOWEST_RETRY)
    delay = int(waits.delay(forward.failures + 1))
    cutoffs = [old.cutoff for old in TERMS.need(turn.txn).deprecated if old.cutoff > turn.now]
    if cutoffs:  # Leave time for more tries.
        delay = min(delay, max(BLOCK // 10, int(min(cutoffs) - turn.now) // 4))
    later = replace(forward, action="", failures=forward.failures + 1)
    FORWARDS.put(turn.txn, forward.source, replace(later, retry_at=int(turn.now) + delay))
