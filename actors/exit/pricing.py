"""What an exit would cost, which coins are worth it, and whether the fee coins suffice."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from arknode.actors.books import ledger
from arknode.actors.exit.schedule import unpublished
from arknode.actors.policy import BLOCK
from arknode.actors.rules.exit_policy import Presigned, Resolution, Resolvers, delay_of, output_of
from arknode.actors.scripts import address_of, current_lock
from arknode.messages.coins import Purpose
from arknode.messages.errors import Cause, InsufficientFunds, Refused
from arknode.messages.exit import ExitQuote, Target
from arknode.messages.runtime import Problem
from arknode.protocol.address import dust_limit
from arknode.protocol.branch import is_relayable
from arknode.protocol.exit import estimate_exit, publishing_fee
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import ANCHOR, Tx
from arknode.storage import coins
from arknode.storage.exits import JOBS, STEPS
from arknode.storage.onchain import fee_funds
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


@dataclass(frozen=True, slots=True)
class Priced:
    """One coin's share: it pays for no ancestor that a coin before it pays for."""

    target: Target
    amount: int
    resolution: Resolution
    publish_fee: int
    sweep_fee: int


class Pricing:
    """Takes coins one by one, after the jobs that are under way."""

    def __init__(self, view: View, script: bytes, rate: float, resolvers: Resolvers) -> None:
        self._view, self._rate, self._resolvers = view, rate, resolvers
        self._fee_lock = current_lock(view, Purpose.ONCHAIN)
        self._script = script or self._fee_lock.script
        self._funds = [utxo.amount for utxo in fee_funds(view)]
        under_way = {
            txid: ancestor
            for job in JOBS.values(view)
            if job.vetted
            for txid, ancestor in unpublished(view, job.outpoint.txid).items()
        }
        self._covered, self._others, self._blocks = set(under_way), len(under_way), 0
        self._promised = publishing_fee((each.tx for each in under_way.values()), rate)
        self.priced: list[Priced] = []
        self.skipped: dict[Outpoint, Problem] = {}

    def add(
        self, targets: Iterable[Target], *, if_funded: bool = False, first: bool = False
    ) -> None:
        """Largest first, skipping those not worth it. A `first` coin may take others' fee coins."""
        for target in sorted(targets, key=self._largest_first):
            try:
                with ledger.refusing():
                    priced, txids, blocks = self._price(target)
                if if_funded and priced.publish_fee:
                    self.check_funds(self._needed(priced.publish_fee, first))
            except Refused as refusal:
                message = refusal.message
                named = message if target.outpoint in message else f"{target.outpoint}: {message}"
                self.skipped[target.outpoint] = Problem(refusal.code, named)
                continue
            self.priced.append(priced)
            self._covered.update(txids)
            self._promised += priced.publish_fee
            self._blocks = max(self._blocks, blocks)

    def add_path(self, txid: str, worth: int) -> None:
        """Count publishing it, for a coin whose last spend is not known yet, if it is worth it."""
        path = unpublished(self._view, txid)
        new = [step.tx for id, step in path.items() if id not in self._covered]
        if (fee := publishing_fee(new, self._rate)) < worth:
            self._covered.update(path)
            self._promised += fee

    @property
    def fee_coins_needed(self) -> int:
        """By these coins and the jobs under way together."""
        return self._needed(0, False) if self._promised else 0

    def quote(self) -> ExitQuote:
        own = sum(each.publish_fee for each in self.priced)
        needed = self.fee_coins_needed if own else 0
        # A fee coin pays for one transaction a block.
        blocks = max(self._blocks, -(-len(self._covered) // max(1, len(self._funds))))
        delays = [delay_of(each.resolution, each.target).approx_seconds for each in self.priced]
        return ExitQuote(
            vtxos=tuple(each.target.outpoint for each in self.priced),
            amount=sum(each.amount for each in self.priced),
            fee_rate=self._rate,
            transactions=len(self._covered) - self._others,
            publish_fee=own,
            sweep_fee=sum(each.sweep_fee for each in self.priced),
            fee_coins_needed=needed,
            fee_coins_missing=max(0, needed - sum(self._funds)),
            seconds=(blocks + 1) * BLOCK + max(delays) if delays else 0,
            skipped=self.skipped,
        )

    def check_funds(self, needed: int) -> None:
        if (missing := needed - sum(self._funds)) > 0:
            address = address_of(self._fee_lock, IDENTITY.need(self._view).network)
            raise InsufficientFunds(
                f"the exit needs {needed} sat on chain for fees, and is {missing} sat short: "
                f"pay that or more to {address}"
            )

    def _needed(self, fee: int, first: bool) -> int:
        """The last child needs an output too."""
        return fee + (0 if first else self._promised) + dust_limit(self._fee_lock.script)

    def _largest_first(self, target: Target) -> tuple[int, str]:
        coin = coins.VTXOS.get(self._view, target.outpoint)
        return -coin.vtxo.amount if coin else 0, target.outpoint

    def _price(self, target: Target) -> tuple[Priced, list[str], int]:
        """With the transactions that it adds, and the blocks that its longest path takes."""
        view = self._view
        resolution = self._resolvers.resolve(view, target)
        path = unpublished(view, target.outpoint.txid)
        new = {txid: step.tx for txid, step in path.items() if txid not in self._covered}
        if isinstance(resolution, Presigned):
            if ANCHOR in resolution.tx.outputs and resolution.tx.txid not in self._covered:
                new[resolution.tx.txid] = resolution.tx
            publish_fee, sweep_fee = publishing_fee(list(new.values()), self._rate), 0
        else:
            cost = estimate_exit(list(new.values()), resolution.coin, self._script, self._rate)
            cost.check()
            publish_fee, sweep_fee = cost.publish_fee, cost.sweep_fee
        for ancestor in path.values():
            self._check_open(ancestor.tx)
        depths = [ancestor.depth for ancestor in path.values()]
        priced = Priced(target, output_of(view, target).amount, resolution, publish_fee, sweep_fee)
        return priced, list(new), max(depths) - min(depths) + 1 if depths else 0

    def _check_open(self, tx: Tx) -> None:
        step = STEPS.get(self._view, tx.txid)
        if step and (rival := step.standing.rival) and rival.block:
            if step.standing.swept:
                message = (
                    f"the operator swept its batch in {rival.txid}; `arknode refresh` recovers it"
                )
                raise Refused(message, Cause.SWEPT)
            raise Refused(f"{rival.txid} has spent an input of its ancestry", "rival_spend")
        if not is_relayable(tx):
            message = f"nodes do not relay its ancestor {tx.txid}: refresh it, or export the exit"
            raise Refused(f"{message} for a miner", "unrelayable")
