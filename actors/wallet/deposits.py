"""On-chain outputs of ours: booking those that come and go, and telling which can board."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.books import ledger, utxos
from arknode.actors.books.holdings import receipt_id
from arknode.actors.flow import Flows
from arknode.actors.policy import BLOCK, Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import address_of, find_own
from arknode.messages.actions import Action, Finality, Kind, Stage, Status
from arknode.messages.chain import Block, Sighting, Unspent
from arknode.messages.coins import Purpose, Utxo
from arknode.messages.errors import Cause
from arknode.messages.exit import EXIT
from arknode.messages.rotation import SCHEDULER
from arknode.messages.runtime import Problem
from arknode.messages.scanner import SCANNER, Acknowledged, Departure, Notable, OutputsSeen
from arknode.messages.wallet import WALLET, Board, Returned
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins
from arknode.storage.actions import ACTIONS, CLAIMS, owned_by
from arknode.storage.addresses import issued_at
from arknode.storage.balance import expiry_time
from arknode.storage.exits import FEE_COINS
from arknode.storage.rotation import cutoff_of, epoch
from arknode.storage.rounds import awaits_commitment
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, TERMS, deposit_expiry, tip_height

_CONFIRMATION = "the deposit to confirm"


def take_in(turn: Turn, seen: OutputsSeen, policy: Policy) -> None:
    """How our outputs stand at the tip. The next look can take any of it back."""
    for output in seen.unspent:
        _listed(turn, output, policy)
    for departure in seen.departed:
        if utxo := coins.UTXOS.get(turn.txn, departure.outpoint):
            _departed(turn, _move(turn, utxo, departure.block, policy), departure)
    for action in owned_by(turn.txn, WALLET):
        _go_on(turn, action, policy)


def acknowledge(turn: Turn, block: Notable, policy: Policy) -> None:
    """Once this is stored, the wallet has every output of a final block, whatever mail it lost."""
    for output in block.outputs:
        if not ACTIONS.has(turn.txn, receipt_id(output.outpoint)):
            _listed(turn, output, policy)
    turn.tell(SCANNER, Acknowledged(block.height))


def wait_reason(view: View, utxo: Utxo, policy: Policy) -> str:
    """What it waits for before it counts; nothing if it does."""
    tip = tip_height(view)
    if utxo.block is None or max(1, utxo.block.confirmations(tip)) < policy.deposit_confirmations:
        return _CONFIRMATION
    reports_at = epoch(view, utxo.lock.key.epoch).reports_at
    return f"block {reports_at}, when the new key starts to report" if tip < reports_at else ""


def sort_out(
    turn: Turn, request: Board, policy: Policy, skipped: dict[Outpoint, Problem]
) -> tuple[list[Utxo], list[Utxo]]:
    """The deposits that can board now, and those that can once they confirm."""
    ready, unconfirmed = list[Utxo](), list[Utxo]()
    for key in dict.fromkeys(request.deposits or coins.UTXOS.keys(turn.txn)):
        utxo, outpoint = coins.UTXOS.get(turn.txn, key), Outpoint(key)
        if utxo is None or utxo.lock.purpose is not Purpose.BOARDING:
            if request.deposits:
                skipped[outpoint] = Problem(
                    Cause.NOT_FOUND, f"the wallet has no deposit {outpoint}"
                )
        elif problem := _obstacle(turn, utxo):
            skipped[outpoint] = problem
        else:
            (unconfirmed if wait_reason(turn.txn, utxo, policy) else ready).append(utxo)
    return ready, unconfirmed


def board_later(turn: Turn, action: Action, waiting: Sequence[Utxo]) -> Action:
    inputs = tuple(utxo.outpoint for utxo in waiting)
    for outpoint in inputs:
        utxos.reserve(turn.txn, outpoint, action.id)
    arrival = ACTIONS.get(turn.txn, waiting[0].arrival) if waiting[0].arrival else None
    parked = (arrival and arrival.parked) or _CONFIRMATION
    return ledger.record(turn, replace(action, inputs=inputs, owner=WALLET, parked=parked))


def _obstacle(turn: Turn, utxo: Utxo) -> Problem | None:
    terms, name = TERMS.need(turn.txn), f"deposit {utxo.outpoint}"
    expiry = deposit_expiry(turn.txn, utxo, turn.now)
    if utxo.holder:
        return Problem("funds_locked", f"{name} is held by operation {utxo.holder}")
    if expiry is not None and expiry_time(turn.txn, turn.now) + BLOCK // 10 >= expiry:
        return Problem(
            Cause.DEPOSIT_EXPIRED, f"{name} is past its timelock: sweep it back on chain"
        )
    if 0 < (cutoff_of(terms, utxo.lock.signer) or 0) <= turn.now:
        message = f"{name} is under a key that the operator has retired"
        return Problem(Cause.SIGNER_RETIRED, f"{message}: sweep it back after its timelock")
    return beyond_limits(turn.txn, utxo.amount, name)


def beyond_limits(view: View, amount: int, name: str) -> Problem | None:
    terms = TERMS.need(view)
    if amount < terms.min_utxo:
        return Problem(Cause.AMOUNT_TOO_LOW, f"{name} is under the minimum of {terms.min_utxo} sat")
    if terms.max_utxo is not None and amount > terms.max_utxo:
        return Problem(Cause.AMOUNT_TOO_HIGH, f"{name} is over the maximum of {terms.max_utxo} sat")
    return None


def _listed(turn: Turn, output: Unspent, policy: Policy) -> None:
    txn, outpoint = turn.txn, output.outpoint
    utxo = coins.UTXOS.get(txn, outpoint) or coins.ENDED_UTXOS.get(txn, outpoint)
    if utxo is None:
        if not CLAIMS.has(txn, outpoint):
            _arrived(turn, output)
        return
    if spend := _spend_elsewhere(txn, utxo):
        utxos.add(txn, utxo := replace(utxo, holder=""))
        problem = Problem("dropped", f"{spend.txid} no longer spends {outpoint}")
        ledger.fail(turn, ledger.reopen(turn, spend, _CONFIRMATION), problem, signatures_void=True)
    if coins.UTXOS.has(txn, outpoint):
        _move(turn, utxo, output.block, policy)


def _arrived(turn: Turn, output: Unspent) -> None:
    """One that was dropped and has come back takes up its old entry in history."""
    own, outpoint = find_own(turn.txn, output.script), output.outpoint
    if own is None:
        return
    id, now = receipt_id(outpoint), int(turn.now)
    # A miner's clock may be hours off.
    paid_at = (
        min(max(output.block.time, issued_at(turn.txn, own.lock)), now) if output.block else now
    )
    arrival = ACTIONS.get(turn.txn, id) or Action(
        id,
        Kind.DEPOSIT,
        now,
        WALLET,
        stage=Stage.SUBMITTED,
        outputs=(outpoint,),
        txid=outpoint.txid,
        label=own.label,
        address=address_of(own.lock, IDENTITY.need(turn.txn).network),
        paid_at=paid_at,
    )
    arrival = replace(arrival, finality=Finality.UNCONFIRMED)
    ledger.revive(turn, replace(arrival, amount=output.amount, problem=None, parked=_CONFIRMATION))
    utxos.add(turn.txn, Utxo(outpoint, output.amount, own.lock, output.block, arrival=id))


def _move(turn: Turn, utxo: Utxo, block: Block | None, policy: Policy) -> Utxo:
    if utxo.block != block:
        utxos.place(turn.txn, utxo.outpoint, block)
        utxo = replace(utxo, block=block)
        if utxo.arrival and (reason := wait_reason(turn.txn, utxo, policy)):
            ledger.reopen(turn, ledger.get(turn.txn, utxo.arrival), reason)
    return utxo


def _departed(turn: Turn, utxo: Utxo, departure: Departure) -> None:
    by = departure.spender
    is_fee_child = by and CLAIMS.get(turn.txn, Outpoint.of(by.txid, 0)) == EXIT
    if not is_fee_child and FEE_COINS.has(turn.txn, utxo.outpoint):
        utxos.release_from_fee(turn.txn, utxo.outpoint)  # The exit takes another.
        utxo = replace(utxo, holder="")
    holder = ACTIONS.get(turn.txn, utxo.holder) if utxo.holder else None
    spend = _spend_elsewhere(turn.txn, utxo)
    if utxo.holder and not spend and not (holder and _only_waits(holder)):
        return  # Its holder accounts for it.
    if by and not spend and awaits_commitment(turn.txn, by.txid):
        return  # The round let it go at its timelock, and still books it if that confirms.
    if by and not spend and any(flow.will_book(turn.txn, by.txid) for flow in Flows.of(turn)):
        return
    if departure.spender:
        _spent_elsewhere(turn, utxo, departure.spender, spend)
    elif utxo.arrival:  # Our own change is left to the operation that made it.
        utxos.drop(turn.txn, utxo.outpoint)
        problem = Problem("dropped", f"the transaction of {utxo.outpoint} has left the chain")
        for action in filter(None, (spend, ledger.get(turn.txn, utxo.arrival))):
            ledger.fail(turn, action, problem, signatures_void=True)


def _spent_elsewhere(turn: Turn, utxo: Utxo, spender: Sighting, known: Action | None) -> None:
    """Held from the moment that the spend is seen, so that nothing is built on it."""
    spend = known or Action(
        turn.fresh_id(),
        Kind.SPENT_ELSEWHERE,
        int(turn.now),
        WALLET,
        stage=Stage.COMMITTED,
        amount=-utxo.amount,
        inputs=(utxo.outpoint,),
        parked="another wallet's spend of the coin to confirm",
    )
    if spend.txid != spender.txid:
        spend = ledger.record(turn, replace(spend, txid=spender.txid))
        utxos.hand_over(turn.txn, utxo.outpoint, spend.id)
    if spender.block:
        utxos.spend(turn.txn, utxo.outpoint)
        ledger.finish(turn, spend)


def _spend_elsewhere(view: View, utxo: Utxo) -> Action | None:
    holder = ACTIONS.get(view, utxo.holder) if utxo.holder else None
    return holder if holder and holder.kind is Kind.SPENT_ELSEWHERE else None


def _only_waits(action: Action) -> bool:
    """It holds deposits for later, and has no transaction of its own to follow."""
    parked = action.status is Status.PENDING and bool(action.parked)
    return parked and action.owner in (WALLET, SCHEDULER)


def _go_on(turn: Turn, action: Action, policy: Policy) -> None:
    """Finish an arrival, or wake a boarding, that has waited long enough."""
    if action.kind is Kind.DEPOSIT:
        # One that is no longer held has been spent, by a transaction that is in a block.
        utxo = coins.UTXOS.get(turn.txn, action.outputs[0])
        spent = coins.ENDED_UTXOS.get(turn.txn, action.outputs[0])
        utxo = utxo or (spent if spent and spent.block else None)  # A child adds no depth.
        if reason := wait_reason(turn.txn, utxo, policy) if utxo else "":
            ledger.park(turn, action.id, reason)
        else:
            ledger.finish(turn, action)
    elif (
        isinstance(action.request, Board) and _only_waits(action) and turn.now >= action.not_before
    ):
        held = [coins.UTXOS.get(turn.txn, outpoint) for outpoint in action.inputs]
        reasons = [
            wait_reason(turn.txn, utxo, policy) if utxo and utxo.holder == action.id else ""
            for utxo in held
        ]
        ledger.park(turn, action.id, min(reasons))
        if not all(reasons):
            turn.tell(WALLET, Returned(action.id, None, retry=True))
