"""The one entry to the rounds, and their supervisor. It validates, and never composes."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.flow import Rank
from arknode.actors.round.booking import ensure_reserved
from arknode.actors.rules import weights
from arknode.actors.rules.listing import carries_assets
from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import input_of
from arknode.messages.codec import Record
from arknode.messages.errors import FeeTooHigh, FundsLocked, NotFound, Refused
from arknode.messages.operator import Terms
from arknode.messages.round import ROUNDS, Accepted, Crashing, Output, Package, Rounds
from arknode.messages.round_state import Assembling, Round
from arknode.messages.runtime import ChildFailed, Started
from arknode.storage.coins import UTXOS, VTXOS
from arknode.storage.mirror import payments_wait
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

RESCUE_SECONDS = 30
"""By then a message that keeps crashing a round has had all its tries."""


class RoundRegistry(DurableActor):
    kind = ROUNDS
    rank = Rank.PLANNER
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Ready"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        match message:
            case Package():
                return _place(turn, _validated(turn.txn, message))
            case Started():
                pass  # Each round is resumed as the owner of its actions.
            case ChildFailed(address, reason):
                problem = ledger.warn_of_crashes(turn, address, reason)
                if not turn.has_timer(address):  # Slowly, since it may crash on this too.
                    turn.set_timer(address, RESCUE_SECONDS, Crashing(address, problem))
            case Crashing(address):
                turn.tell(address, message)
            case _:
                raise Unexpected(message)
        return None


def _place(turn: Turn, package: Package) -> Accepted:
    id = (turn.state_as(Rounds) or Rounds()).assembling
    newest = OPEN_ROUNDS.get(turn.txn, id) if id else None
    if newest and _would_wait_together(turn.txn, newest, package):
        newest = None
    if not (newest and _can_join(newest, package, TERMS.need(turn.txn))):
        id = turn.fresh_id()
        turn.become(Rounds(id))
    turn.call(f"round/{id}", package)
    ensure_reserved(turn, package)
    return Accepted(f"round/{id}")


def _validated(view: View, package: Package) -> Package:
    """Each input once, as our store has it, and each output once."""
    deposits, forfeits = [], []
    carried = {output.replaces: output.assets for output in package.outputs if output.assets}
    for outpoint in dict.fromkeys(coin.outpoint for coin in package.deposits):
        utxo = UTXOS.get(view, outpoint)
        if utxo is None:
            raise NotFound(f"the wallet has no deposit {outpoint}")
        if utxo.holder != package.action:
            raise FundsLocked(f"deposit {outpoint} is not reserved for this operation")
        deposits.append(input_of(utxo))
    for outpoint in dict.fromkeys(coin.outpoint for coin in package.forfeits):
        coin = VTXOS.get(view, outpoint)
        if coin is None:
            raise NotFound(f"the wallet has no VTXO {outpoint}")
        if carried.get((outpoint,), ()) != coin.vtxo.assets:
            raise carries_assets(coin.vtxo)
        forfeits.append(input_of(coin.vtxo))
    outputs: dict[object, Output] = {}
    for output in package.outputs:
        outputs.setdefault((tuple(sorted(output.replaces)) or output.script, output.piece), output)
    package = replace(
        package, deposits=tuple(deposits), forfeits=tuple(forfeits), outputs=(*outputs.values(),)
    )
    _check_amounts(package)
    return package


def _would_wait_together(view: View, round: Round, package: Package) -> bool:
    """A refresh must not share the intent of a payment that may have to wait for the mirror."""
    paying = {any(out.payment for out in each.outputs) for each in (*round.packages, package)}
    return payments_wait(view) and len(paying) > 1


def _can_join(round: Round, package: Package, terms: Terms) -> bool:
    packages = (*round.packages, package)
    if not isinstance(round.phase, Assembling) or any(p.delay is not None for p in packages):
        return False
    if package.fee and any(p.fee for p in round.packages):  # Each is rounded up, so they overpay.
        return False
    outputs = (*round.outputs, *package.outputs)
    if any(p.deposits for p in packages) and any(output.onchain for output in outputs):
        return False
    inputs = [coin for each in packages for coin in each.inputs]
    heaviest = weights.THREE_LEAF_INPUT if any(c.lock.delegate for c in inputs) else weights.INPUT
    return weights.fits(len(inputs), outputs, terms.max_weight, heaviest)


def _check_amounts(package: Package) -> None:
    held = sum(coin.amount for coin in package.inputs)
    paid = sum(output.amount for output in package.outputs)
    if not 0 < paid <= held or any(output.amount <= 0 for output in package.outputs):
        raise Refused(f"a package cannot pay {paid} sat out of {held}", "bad_package")
    if package.deposits and any(output.onchain for output in package.outputs):
        raise Refused("deposits cannot share an intent with on-chain outputs", "bad_package")
    if package.fee > package.max_fee:
        raise FeeTooHigh(f"the fee of {package.fee} sat is over the cap of {package.max_fee}")
