"""What an exit would cost, which coins are worth it, and whether the fee coins suffice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from arknode.actors import ledger
from arknode.actors.exit.fees import fee_coins
from arknode.actors.exit.schedule import unpublished
from arknode.actors.exit_policy import Presigned, Resolution, Resolvers, delay_of, output_of
from arknode.actors.policy import BLOCK
from arknode.actors.scripts import address_of, current_lock
from arknode.messages.coins import Purpose
from arknode.messages.errors import InsufficientFunds, Refused
from arknode.messages.exit import ExitQuote, Target
from arknode.messages.runtime import Problem
from arknode.protocol.address import dust_limit
from arknode.protocol.branch import is_relayable
from arknode.protocol.exit import estimate_exit, publishing_fee
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import ANCHOR, Tx
from arknode.storage import coins
from arknode.storage.exits import JOBS, STEPS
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
    def __init__(
        self,
        view: View,
        script: bytes,
        rate: float,
        resolvers: Resolvers,
        targets: Sequence[Target],
    ) -> None:
        """Prices the targets largest first, after the jobs that are under way."""
        self._view, self._rate, self._resolvers = view, rate, resolvers
        self._fee_lock = current_lock(view, Purpose.ONCHAIN)
        self._script = script or self._fee_lock.script
        self._covered = {
            txid: ancestor.tx
            for job in JOBS.values(view)
            if job.vetted
            for txid, ancestor in unpublished(view, job.outpoint.txid).items()
        }
        self._others, self._blocks = len(self._covered), 0
        self.priced: list[Priced] = []
        self.skipped: dict[Outpoint, Problem] = {}
        for target in sorted(targets, key=self._largest_first):
            try:
                with ledger.refusing():
                    self.priced.append(self._price(target))
            except Refused as refusal:
                message = refusal.message
                named = message if target.outpoint in message else f"{target.outpoint}: {message}"
                self.skipped[target.outpoint] = Problem(refusal.code, named)

    def quote(self) -> ExitQuote:
        funds = [utxo.amount for utxo in fee_coins(self._view)]
        own = sum(each.publish_fee for each in self.priced)
        reserve = dust_limit(self._fee_lock.script)  # The last child needs an output too.
        needed = publishing_fee(list(self._covered.values()), self._rate) + reserve if own else 0
        # A fee coin pays for one transaction a block.
        blocks = max(self._blocks, -(-len(self._covered) // max(1, len(funds))))
        delays = [delay_of(each.resolution, each.target).approx_seconds for each in self.priced]
        return ExitQuote(
            vtxos=tuple(each.target.outpoint for each in self.priced),
            amount=sum(each.amount for each in self.priced),
            fee_rate=self._rate,
            transactions=len(self._covered) - self._others,
            publish_fee=own,
            sweep_fee=sum(each.sweep_fee for each in self.priced),
            fee_coins_needed=needed,
            fee_coins_missing=max(0, needed - sum(funds)),
            seconds=(blocks + 1) * BLOCK + max(delays) if delays else 0,
            skipped=self.skipped,
        )

    def check_funds(self, quote: ExitQuote) -> None:
        if quote.fee_coins_missing:
            address = address_of(self._fee_lock, IDENTITY.need(self._view).network)
            raise InsufficientFunds(
                f"the exit needs {quote.fee_coins_needed} sat on chain for fees, and is "
                f"{quote.fee_coins_missing} sat short: pay that or more to {address}"
            )

    def _largest_first(self, target: Target) -> tuple[int, str]:
        coin = coins.VTXOS.get(self._view, target.outpoint)
        return -coin.vtxo.amount if coin else 0, target.outpoint

    def _price(self, target: Target) -> Priced:
        view = self._view
        resolution = self._resolvers.resolve(view, target)
        path = unpublished(view, target.outpoint.txid)
        new = {txid: step.tx for txid, step in path.items() if txid not in self._covered}
        if isinstance(resolution, Presigned):
            if ANCHOR in resolution.tx.outputs:
                new[resolution.tx.txid] = resolution.tx
            publish_fee, sweep_fee = publishing_fee(list(new.values()), self._rate), 0
        else:
            cost = estimate_exit(list(new.values()), resolution.coin, self._script, self._rate)
            cost.check()
            publish_fee, sweep_fee = cost.publish_fee, cost.sweep_fee
        for ancestor in path.values():
            self._check_open(ancestor.tx)
        self._covered |= new
        depths = [ancestor.depth for ancestor in path.values()]
        self._blocks = max(self._blocks, max(depths) - min(depths) + 1 if depths else 0)
        return Priced(target, output_of(view, target).amount, resolution, publish_fee, sweep_fee)

    def _check_open(self, tx: Tx) -> None:
        step = STEPS.get(self._view, tx.txid)
        if step and (rival := step.standing.rival) and rival.block:
            if step.standing.swept:
                message = f"the operator swept its batch in {rival.txid}; a round can recover it"
                raise Refused(message, "swept")
            raise Refused(f"{rival.txid} has spent an input of its ancestry", "rival_spend")
        if not is_relayable(tx):
            message = f"nodes do not relay its ancestor {tx.txid}: refresh it, or export the exit"
            raise Refused(f"{message} for a miner", "unrelayable")
