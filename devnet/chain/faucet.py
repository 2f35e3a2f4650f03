"""The miner's wallet, which pays anyone who asks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from arknode.devnet.chain.errors import ChainError
from arknode.devnet.chain.ledger import Coin, Ledger
from arknode.protocol.address import dust_limit
from arknode.protocol.encoding import sha256
from arknode.protocol.onchain import fee_at
from arknode.protocol.tx import Tx, TxIn, TxOut

PREMINE = 110
_BTC = 100_000_000

# Anyone can spend these coins, as anyone can ask for them; so there is no key to keep.
_WITNESS_SCRIPT = b"\x51"
SCRIPT = b"\x00\x20" + sha256(_WITNESS_SCRIPT)


def reward(height: int) -> list[TxOut]:
    """What the coinbase at `height` pays out.

    The first are split into many coins, so that payments rarely descend from one another: then
    thousands fit in the mempool, and dropping one leaves the others.
    """
    if height <= 5:
        return [TxOut(_BTC, SCRIPT)] * 50
    return [TxOut(50 * _BTC, SCRIPT)] if height <= PREMINE else []


def payment(ledger: Ledger, script: bytes, sats: int, fee_rate: float) -> Tx:
    """A transaction whose first output pays `sats` to `script`."""
    if sats < (least := max(1, dust_limit(script))):
        raise ChainError(f"cannot pay {sats} sats: the least that this address can take is {least}")
    oldest = next((coin for coin in _mature(ledger) if coin.output.amount > sats), None)
    if oldest and (tx := _spend([oldest], script, sats, fee_rate)):
        return tx
    coins = sorted(_mature(ledger), key=lambda coin: -coin.output.amount)
    total = 0
    for count, coin in enumerate(coins, 1):
        total += coin.output.amount
        if total > sats and (tx := _spend(coins[:count], script, sats, fee_rate)):
            return tx
    raise ChainError(f"cannot pay {sats} sats and a fee: the faucet can spend only {total}")


def _mature(ledger: Ledger) -> Iterator[Coin]:
    return (coin for coin in ledger.oldest_first(SCRIPT) if coin.is_mature(ledger.tip.height + 1))


def _spend(coins: Sequence[Coin], script: bytes, sats: int, fee_rate: float) -> Tx | None:
    inputs = tuple(TxIn(coin.outpoint, witness=(_WITNESS_SCRIPT,)) for coin in coins)

    def with_change(amount: int) -> Tx:
        return Tx(version=2, inputs=inputs, outputs=(TxOut(sats, script), TxOut(amount, SCRIPT)))

    fee = fee_at(fee_rate, with_change(0).vsize)
    change = sum(coin.output.amount for coin in coins) - sats - fee
    return with_change(change) if change >= dust_limit(SCRIPT) else None
