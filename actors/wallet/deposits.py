"""On-chain outputs of ours: booking those that come and go, and telling which can board."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors import ledger
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import find_own
from arknode.messages.actions import Action, Kind, Stage
from arknode.messages.chain import Unspent
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Departure, OutputsSeen
from arknode.messages.wallet import WALLET, Board, Returned
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import CLAIMS
from arknode.storage.balance import expiry_time
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS, TIP

_CONFIRMATION = "the deposit to confirm"


def take_in(turn: Turn, seen: OutputsSeen, policy: Policy) -> None:
    for output in seen.unspent:
        _arrived(turn, output, policy)
    for departure in seen.departed:
        if utxo := coins.UTXOS.get(turn.txn, departure.outpoint):
            _departed(turn, utxo, departure)


def is_confirmed(view: View, utxo: Utxo, policy: Policy) -> bool:
    tip = TIP.get(view)
    if utxo.block is None or tip is None:
        return False
    depth = max(1, tip.header.block.height - utxo.block.height + 1)
    return depth >= policy.deposit_confirmations


def sort_out(
    turn: Turn, request: Board, policy: Policy, skipped: dict[Outpoint, Problem]
) -> tuple[list[Utxo], list[Utxo]]:
    """The deposits that can board now, and those that can once they confirm."""
    ready, unconfirmed = list[Utxo](), list[Utxo]()
    for key in dict.fromkeys(request.deposits or coins.UTXOS.keys(turn.txn)):
        utxo, outpoint = coins.UTXOS.get(turn.txn, key), Outpoint(key)
        if utxo is None or utxo.lock.purpose is not Purpose.BOARDING:
            if request.deposits:
                skipped[outpoint] = Problem("not_found", f"the wallet has no deposit {outpoint}")
        elif problem := _obstacle(turn, utxo):
            skipped[outpoint] = problem
        else:
            (ready if is_confirmed(turn.txn, utxo, policy) else unconfirmed).append(utxo)
    return ready, unconfirmed


def board_later(turn: Turn, action: Action, utxos: Sequence[Utxo]) -> Action:
    for utxo in utxos:
        coins.put_utxo(turn.txn, replace(utxo, holder=action.id))
    inputs = tuple(utxo.outpoint for utxo in utxos)
    return ledger.save(turn, replace(action, inputs=inputs, owner=WALLET, parked=_CONFIRMATION))


def _obstacle(turn: Turn, utxo: Utxo) -> Problem | None:
    terms, name, expiry = TERMS.need(turn.txn), f"deposit {utxo.outpoint}", utxo.expires_at
    if utxo.holder:
        return Problem("funds_locked", f"{name} is held by operation {utxo.holder}")
    if expiry is not None and expiry_time(turn.txn, turn.now) + BLOCK // 10 >= expiry:
        return Problem("deposit_expired", f"{name} is past its timelock: sweep it back on chain")
    if utxo.amount < terms.min_utxo:
        return Problem("amount_too_low", f"{name} is under the minimum of {terms.min_utxo} sat")
    if terms.max_utxo is not None and utxo.amount > terms.max_utxo:
        return Problem("amount_too_high", f"{name} is over the maximum of {terms.max_utxo} sat")
    return None


def _arrived(turn: Turn, output: Unspent, policy: Policy) -> None:
    txn, outpoint = turn.txn, output.outpoint
    utxo = coins.UTXOS.get(txn, outpoint)
    if utxo is None:
        own = find_own(txn, output.script)
        if own is None or coins.ENDED_UTXOS.has(txn, outpoint) or CLAIMS.has(txn, outpoint):
            return
        arrival = Action(
            turn.fresh_id(), Kind.DEPOSIT, int(turn.now), WALLET, stage=Stage.SUBMITTED
        )
        arrival = replace(arrival, amount=output.amount, outputs=(outpoint,), txid=outpoint.txid)
        ledger.save(turn, replace(arrival, label=own.label, parked=_CONFIRMATION))
        utxo = Utxo(outpoint, output.amount, own.lock, None, arrival=arrival.id)
        coins.put_utxo(txn, utxo)
    if utxo.block != output.block:
        utxo = _moved(turn, replace(utxo, block=output.block))
    _wake_holder(turn, utxo, policy)


def _moved(turn: Turn, utxo: Utxo) -> Utxo:
    coins.put_utxo(turn.txn, utxo)
    if utxo.arrival and utxo.block:
        ledger.finish(turn, ledger.get(turn.txn, utxo.arrival))
    elif utxo.arrival:
        ledger.reopen(turn, ledger.get(turn.txn, utxo.arrival), _CONFIRMATION)
    return utxo


def _wake_holder(turn: Turn, utxo: Utxo, policy: Policy) -> None:
    waiting = _waiting_board(turn, utxo)
    if waiting and is_confirmed(turn.txn, utxo, policy):
        ledger.park(turn, waiting.id, "")
        turn.tell(WALLET, Returned(waiting.id, None, retry_in=0))


def _waiting_board(turn: Turn, utxo: Utxo) -> Action | None:
    action = ledger.get(turn.txn, utxo.holder) if utxo.holder else None
    return (
        action if action and action.kind is Kind.BOARD and action.parked == _CONFIRMATION else None
    )


def _departed(turn: Turn, utxo: Utxo, departure: Departure) -> None:
    spender, waiting = departure.spender, _waiting_board(turn, utxo)
    if spender and ((utxo.holder and not waiting) or spender.block is None):
        return  # Its holder accounts for it; or nothing is settled yet.
    if spender is None and utxo.holder and not waiting:
        if utxo.block:
            _moved(turn, replace(utxo, block=None))
        return
    if spender:
        _moved(turn, replace(utxo, block=utxo.block or spender.block))
        spent = Action(turn.fresh_id(), Kind.SPENT_ELSEWHERE, int(turn.now), stage=Stage.COMMITTED)
        spent = replace(spent, amount=-utxo.amount, inputs=(utxo.outpoint,), txid=spender.txid)
        ledger.finish(turn, spent)
    elif utxo.arrival:
        _moved(turn, replace(utxo, block=None))
        problem = Problem("dropped", f"the transaction of {utxo.outpoint} has left the chain")
        ledger.fail(turn, ledger.get(turn.txn, utxo.arrival), problem)
    else:
        return  # Our own change: the operation that made it follows its transaction.
    coins.remove_utxo(turn.txn, utxo.outpoint)
    if waiting:
        turn.tell(WALLET, Returned(waiting.id, None, retry_in=0))
