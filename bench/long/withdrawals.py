"""1,000 withdrawals from one deposit, under the mainnet operator's terms and in simulated time."""

from __future__ import annotations

import random
from pathlib import Path

from arknode.sim.world import World
from bench.measure import Row, note
from bench.stage import check

DEPOSIT, WITHDRAWALS, SECONDS_APART = 40_000_000, 1_000, 4
AMOUNTS = range(1_000, 60_000)
DAY = 86_400


def run(scratch: Path) -> list[Row]:
    amounts, slowest, deepest = random.Random(0), 0.0, 0
    with World(scratch, like="mainnet") as world:
        exchange, customer = world.wallet("exchange"), world.wallet("customer")
        address = customer.address()
        customer.close()
        exchange.deposit(DEPOSIT)
        exchange.board().result(timeout=3600)
        for _ in range(WITHDRAWALS):
            began = world.now
            paid = exchange.send(address, amounts.choice(AMOUNTS)).result(timeout=3600)
            slowest = max(slowest, world.now - began)
            deepest = max(deepest, paid.change_outlook.depth if paid.change_outlook else 0)
            world.run(max(0, began + SECONDS_APART - world.now))
        coins = exchange.vtxos()
        note(f"{len(coins)} coins are left, and the deepest change was at depth {deepest}")
        expiry = max(coin.expires_at for coin in coins)
        while world.now < expiry:  # Upkeep includes renewing all that the withdrawals left.
            world.advance(DAY if world.now < expiry - 7 * DAY else DAY / 8)
            world.run(1_200)
        check(exchange.balance().spendable == exchange.balance().total, "a coin was not renewed")
        check(not exchange.history(status="failed", kind="send"), "a withdrawal failed")
        refreshes = exchange.history(kind="refresh", status="successful")
        note(f"{len(refreshes)} refreshes later there are {len(exchange.vtxos())} coins")
        upkeep = sum(refresh.fee for refresh in refreshes)
    return [
        Row("slowest withdrawal; the limit", slowest, 30, 1, " s", at_most=True),
        Row("upkeep until the deposit's expiry; the limit", upkeep, 4_000, 1, " sat", at_most=True),
    ]
