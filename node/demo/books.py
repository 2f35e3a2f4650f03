"""Accounts for every sat of the demo by the chain's records, not the wallets' own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from arknode.devnet.chain import Chain
from arknode.messages.errors import ArknodeError
from arknode.protocol.outpoint import Outpoint


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise ArknodeError(otherwise, "demo_failed")


@dataclass(frozen=True, slots=True)
class Totals:
    funded: int
    paid_out: int
    held: int
    miners: int
    operator: int = 0


@dataclass(slots=True)
class Books:
    funding: list[Outpoint] = field(default_factory=list)
    """Every output that the faucet made for a wallet."""
    payees: list[bytes] = field(default_factory=list)
    """The scripts, outside both wallets, that they paid."""
    self_paid: list[Outpoint] = field(default_factory=list)
    """Coins whose spenders, and theirs in turn, had their fees paid by a wallet."""

    def close(self, chain: Chain, held: Iterable[str], operator_fees: int = 0) -> Totals:
        """`held` are the on-chain coins that the wallets claim. Raises unless it all adds up."""
        totals = Totals(
            funded=sum(_amount(chain, outpoint) for outpoint in self.funding),
            paid_out=sum(c.output.amount for script in self.payees for c in chain.utxos(script)),
            held=sum(_unspent_amount(chain, Outpoint(outpoint)) for outpoint in set(held)),
            miners=_fees_after(chain, self.self_paid),
            operator=operator_fees,
        )
        missing = totals.funded - totals.paid_out - totals.held - totals.miners - totals.operator
        expect(missing == 0, f"the books are off by {missing:,} sat: {totals}")
        return totals


def _amount(chain: Chain, outpoint: Outpoint) -> int:
    coin = chain.coin(outpoint)
    expect(coin and coin.block, f"{outpoint} is not confirmed")
    return coin.output.amount if coin else 0


def _unspent_amount(chain: Chain, outpoint: Outpoint) -> int:
    expect(chain.outspend(outpoint) is None, f"a wallet counts {outpoint}, which is spent")
    return _amount(chain, outpoint)


def _fees_after(chain: Chain, outpoints: Iterable[Outpoint]) -> int:
    fees: dict[str, int] = {}
    waiting = list(outpoints)
    while waiting:
        spend = chain.outspend(waiting.pop())
        if spend and spend.txid not in fees and (record := chain.transaction(spend.txid)):
            fees[spend.txid] = record.fee
            waiting += [Outpoint.of(spend.txid, n) for n in range(len(record.tx.outputs))]
    return sum(fees.values())
