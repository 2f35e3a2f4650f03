"""The round's commands that write more than a line into the books."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from arknode.actors.books import batches, holdings, ledger, utxos, watches
from arknode.actors.books.ancestry import drop_commitment
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Forfeiting, PendingForfeit, Vtxo
from arknode.messages.errors import Cause
from arknode.messages.round import Attempt, Package, SendForfeits
from arknode.messages.round_state import Rejection, Round
from arknode.messages.runtime import Problem
from arknode.messages.scanner import Eventuality, Fate, TxNews
from arknode.messages.vtxo import (
    MANAGER,
    RECEIPTS,
    ForfeitRequest,
    ForfeitUndone,
    Relay,
    Relayed,
    ReserveForfeit,
)
from arknode.messages.wallet import WALLET, Returned
from arknode.protocol.branch import is_relayable
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage import coins
from arknode.storage.ancestry import COMMITMENTS, exit_path
from arknode.storage.assets import moves
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.txn import View

log = logging.getLogger("arknode")


def ensure_reserved(turn: Turn, package: Package) -> None:
    """A coin that is another's refuses the package. One whose actor is failing can wait."""

    def is_reserved(outpoint: Outpoint) -> bool:
        coin = coins.VTXOS.get(turn.txn, outpoint)
        state = coin.state if coin else None
        return isinstance(state, PendingForfeit | Forfeiting) and state.holder == package.action

    if others := [coin.outpoint for coin in package.forfeits if not is_reserved(coin.outpoint)]:
        relayed = ledger.relay(turn, others, ReserveForfeit(package.action), whole=False)
        for outpoint, problem in relayed.errors.items():
            if problem.code != Cause.ACTOR_FAILED:
                raise problem.error()
            log.warning("%s missed its notice of a round: %s", outpoint, problem.message)


def forfeit(
    turn: Turn, requests: tuple[tuple[Outpoint, ForfeitRequest], ...], send: SendForfeits
) -> None:
    given = turn.call_for(MANAGER, Relay(requests), Relayed).forfeits
    turn.effect(replace(send, forfeits=given + send.forfeits))


def hand_back(turn: Turn, id: str, problem: Problem, retry: bool, rejection: Rejection) -> None:
    action = ledger.get(turn.txn, id)
    if action.status is Status.PENDING:  # One whose deposit was dropped has failed already.
        least_fee = action.least_fee if rejection.terms is None else rejection.least_fee
        ledger.record(turn, replace(action, problem=problem, least_fee=least_fee))
    ledger.hand_back(turn, id)
    turn.tell(WALLET, Returned(id, problem, retry, rejection.terms, rejection.refusal))


def watch(turn: Turn, txid: str) -> None:
    """Filed afresh, so that the scanner repeats news that the round could not use at the time."""
    inputs = tuple(txin.outpoint for txin in Tx.parse(COMMITMENTS.need(turn.txn, txid).raw).inputs)
    watches.forget(turn.txn, txid, turn.address)
    watches.file(turn, Eventuality(txid, turn.address, inputs, is_attempt=True))


def unwatch(turn: Turn, txid: str) -> None:
    """One that confirmed is kept, for exits and to tell it if it is replayed."""
    txn = turn.txn
    watches.forget(turn.txn, txid, turn.address)
    known = COMMITMENTS.get(txn, txid)
    if known is None or known.block or _is_needed(txn, txid, turn.key):
        return
    for owner in (RECEIPTS, MANAGER):  # Release 0.1.0 filed it for the manager.
        watches.forget(txn, txid, owner)
    drop_commitment(txn, txid)


def _is_needed(view: View, txid: str, by_other_than: str) -> bool:
    others = (round for key, round in OPEN_ROUNDS.items(view) if key != by_other_than)
    held = (coins.VTXOS.need(view, key).vtxo for key in coins.UNCONFIRMED.keys(view))
    return any(txid in round.live for round in others) or any(txid in v.commitments for v in held)


def adopt(turn: Turn, round: Round, attempt: Attempt) -> None:
    """Inputs forfeited, our outputs live and the movements finished, all in one commit."""
    for package, outpoints in _shares(round, attempt):
        went = _vtxos(turn.txn, (coin.outpoint for coin in package.forfeits))
        given = _give_up(turn, package, attempt.txid)
        pairs = zip(outpoints, package.outputs, strict=True)
        paid_at = ledger.get(turn.txn, package.action).created_at
        taken = {at: out for at, out in pairs if holdings.take(turn, at, out, paid_at=paid_at)}
        kept = sum(output.amount for output in taken.values() if not output.payment)
        action = _as_paid(ledger.get(turn.txn, package.action), package)
        note = _warn_if_stranded(turn, tuple(taken)) or action.note
        done = replace(action, txid=attempt.txid, outputs=outpoints, amount=kept - given, note=note)
        came = _vtxos(turn.txn, (at for at, output in taken.items() if output.assets))
        ledger.finish(turn, replace(done, assets=moves(turn.txn, came, went)))


def _vtxos(view: View, outpoints: Iterable[Outpoint]) -> list[Vtxo]:
    return [coin.vtxo for at in outpoints if (coin := coins.VTXOS.get(view, at))]


def _shares(round: Round, attempt: Attempt) -> Iterator[tuple[Package, tuple[Outpoint, ...]]]:
    """Each package as that commitment pays it, and where."""
    start = 0
    for package in round.packages:
        end = start + len(package.outputs)
        yield replace(package, outputs=attempt.outputs[start:end]), attempt.outpoints[start:end]
        start = end


def _give_up(turn: Turn, package: Package, txid: str) -> int:
    """The value of those inputs that no other movement accounts for."""
    vtxos = [coin for coin in package.forfeits if coins.VTXOS.has(turn.txn, coin.outpoint)]
    held = (coins.UTXOS.get(turn.txn, coin.outpoint) for coin in package.deposits)
    deposits = [utxo for utxo in held if utxo and utxo.holder in ("", package.action)]
    batches.give_up(turn, [coin.outpoint for coin in vtxos], package.action, txid)
    for deposit in deposits:
        utxos.spend(turn.txn, deposit.outpoint)
    return sum(coin.amount for coin in vtxos) + sum(utxo.amount for utxo in deposits)


def _as_paid(action: Action, package: Package) -> Action:
    """A later attempt may have paid more than the action was composed with."""
    if package.fee == action.fee:
        return action
    if action.kind is Kind.LEAVE:
        pairs = zip(action.payments, package.outputs, strict=True)
        payments = tuple(replace(payment, amount=output.amount) for payment, output in pairs)
        return replace(action, fee=package.fee, payments=payments)
    change = action.change and action.change + action.fee - package.fee
    return replace(action, fee=package.fee, change=change)


def _warn_if_stranded(turn: Turn, outpoints: tuple[Outpoint, ...]) -> str:
    """Refusing such a branch would fail honest rounds, so the user is told instead."""
    leaves = dict.fromkeys(outpoint.txid for outpoint in outpoints)
    if all(is_relayable(step.tx) for leaf in leaves for step in exit_path(turn.txn, leaf).values()):
        return ""
    message = (
        "the new coins' branch holds a dust output that nodes do not relay, so an exit would "
        "need a miner's help: refresh them to get another branch"
    )
    ledger.warn(turn, Problem("unrelayable_branch", message), outpoints)
    return message


def undo(turn: Turn, round: Round, attempt: Attempt, news: TxNews) -> bool:
    """If its outputs are in use it stands, with their heirs held, until it can never confirm."""
    txn, for_good = turn.txn, news.fate is Fate.DEAD
    pairs = zip(attempt.outpoints, attempt.outputs, strict=True)
    ours = {at: output for at, output in pairs if coins.is_known(txn, at)}
    kept = {at: output.amount for at, output in ours.items() if not output.payment}
    if len(kept) < len(ours) and not for_good:
        return False  # A payment to ourselves has a receipt, which `receipts` reopens.
    if not batches.withdraw(turn, kept, news):
        return False
    ledger.relay(turn, (coin.outpoint for coin in round.forfeits), ForfeitUndone(attempt.txid))
    for package in round.packages:
        for deposit in package.deposits:
            utxos.revive(txn, deposit.outpoint, package.action)
        action = ledger.get(txn, package.action)
        ledger.reopen(turn, action, f"commitment {attempt.txid} to confirm again after a reorg")
    return True
