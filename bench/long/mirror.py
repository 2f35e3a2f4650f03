"""Bytes that a payment writes to the mirror, in a wallet of 100 coins and in one of 10,000."""

from __future__ import annotations

from pathlib import Path

from arknode.protocol.tx import TxOut
from arknode.sim.world import World
from bench.measure import Row, note

PAYMENTS = 20


def run(scratch: Path) -> list[Row]:
    small, large = (_per_payment(scratch / str(coins), coins) for coins in (100, 10_000))
    return [Row("mirror bytes a payment, 10,000 coins to 100", large, small, 1.5, " B", True)]


def _per_payment(scratch: Path, coins: int) -> float:
    with World(scratch) as world:
        payer, payee = world.wallet("payer"), world.wallet("payee")
        world.operator.grant([TxOut(20_000, payer.script())] * coins, per_leaf=10)
        payer.sync()
        payer.close()
        payer = world.wallet("payer", mirror=scratch / "mirror", mirror_wait=True)
        payer.mirror.wait()
        assert payer.process.mirroring
        writer, address = payer.process.mirroring.writer, payee.address()
        copy = writer.written
        for number in range(PAYMENTS):
            payer.send(address, 1_000, key=f"order-{number}").result()
            world.run(1)
        each = (writer.written - copy) / PAYMENTS
    note(f"{coins:,} coins: a copy of {copy:,} bytes, then {each:,.0f} for each payment")
    return each
