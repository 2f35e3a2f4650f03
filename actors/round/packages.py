"""Judging a package against the store. The round validates; it never composes."""

from __future__ import annotations

import logging
from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.rules import weights
from arknode.actors.rules.listing import carries_assets
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import input_of
from arknode.messages.errors import FeeTooHigh, FundsLocked, NotFound, Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output, Package, Phase, Round
from arknode.messages.vtxo import ReserveForfeit
from arknode.storage.coins import UTXOS, VTXOS
from arknode.storage.txn import View

log = logging.getLogger("arknode")


def validated(view: View, package: Package) -> Package:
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


def mark_pending(turn: Turn, package: Package) -> None:
    """A coin that is another's refuses the package. One whose actor is failing can wait."""
    outpoints = [coin.outpoint for coin in package.forfeits]
    relayed = ledger.relay(turn, outpoints, ReserveForfeit(package.action), whole=False)
    for outpoint, problem in relayed.errors.items():
        if problem.code != "actor_failed":
            raise problem.error()
        log.warning("%s missed its notice of a round: %s", outpoint, problem.message)


def can_join(round: Round, package: Package, terms: Terms) -> bool:
    packages = (*round.packages, package)
    if round.phase is not Phase.ASSEMBLING or any(p.delay is not None for p in packages):
        return False
    if package.fee and any(p.fee for p in round.packages):  # Each is rounded up, so they overpay.
        return False
    outputs = (*round.outputs, *package.outputs)
    if any(p.deposits for p in packages) and any(output.onchain for output in outputs):
        return False
    return weights.fits(sum(len(p.inputs) for p in packages), outputs, terms.max_weight)


def _check_amounts(package: Package) -> None:
    held = sum(coin.amount for coin in package.inputs)
    paid = sum(output.amount for output in package.outputs)
    if not 0 < paid <= held or any(output.amount <= 0 for output in package.outputs):
        raise Refused(f"a package cannot pay {paid} sat out of {held}", "bad_package")
    if package.deposits and any(output.onchain for output in package.outputs):
        raise Refused("deposits cannot share an intent with on-chain outputs", "bad_package")
    if package.fee > package.max_fee:
        raise FeeTooHigh(f"the fee of {package.fee} sat is over the cap of {package.max_fee}")
