"""The moves that plays have in common."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from arknode.api.operation import Operation
from arknode.messages.coins import Purpose
from arknode.protocol.address import ArkAddress, onchain_address, onchain_script
from arknode.protocol.network import Network
from arknode.sim.run import Order, Run, User
from arknode.sim.run import Plays as Plays
from arknode.sim.run import Stake as Stake


def fund(run: Run, user: User, sats: int, *, onchain: bool = False) -> str:
    address = user.node.address(onchain=onchain, boarding=not onchain)
    outpoint = run.world.chain.fund(onchain_script(address, Network.REGTEST), sats)
    run.funding[outpoint] = sats
    return outpoint


def new_key(run: Run) -> str:
    return f"order-{len(run.orders)}"


def fresh_address(run: Run, payee: User) -> tuple[str, bytes]:
    while True:  # A restored wallet hands out again what it had given and was never paid at.
        address = payee.node.receive(new_key(run))
        script = ArkAddress.decode(address).script
        if script not in payee.earlier_scripts.get(Purpose.VTXO, ()):
            return address, script


def place(
    run: Run,
    user: User,
    call: Callable[..., Operation],
    payments: Mapping[bytes, int | None],
    *,
    onchain: bool = False,
    named_sats: int = 0,
) -> Operation:
    """File the order first: a call that fails may have been stored all the same."""
    key = new_key(run)
    keyed = partial(call, key=key)
    order = Order(user, key, payments, keyed, onchain, user.restores, named_sats=named_sats)
    run.orders.append(order)
    return order.place()


def pay_stranger(
    run: Run, user: User, method: Callable[..., Operation], sats: int | None = None, **options: Any
) -> Operation:
    """Pay an on-chain address of its own: that amount, or else whole coins."""
    script = b"\x00\x14" + (len(run.orders) + 1).to_bytes(20, "big")
    address = onchain_address(script, Network.REGTEST)
    call = partial(method, address, *([] if sats is None else [sats]), **options)
    named = () if sats else options.get("vtxos") or ()
    worth = sum(coin.amount for coin in user.node.vtxos() if coin.outpoint in named)
    return place(run, user, call, {script: sats}, onchain=True, named_sats=worth)


def some_amount(held: int, rng: random.Random) -> int:
    """Mostly affordable; sometimes tiny, nearly everything, or too much."""
    held = max(1_000, held)
    return rng.choice((rng.randint(330, max(331, held // 4)),) * 9 + (330, held - 100, held + 1))


def some_coins(user: User, rng: random.Random, most: int = 2) -> list[str]:
    """In any state, since asking for a coin that is taken must do no harm."""
    coins = [coin.outpoint for coin in user.node.vtxos()]
    return rng.sample(coins, min(len(coins), rng.randint(1, most)))


def wake(user: User) -> None:
    if not user.node.process.alive:
        user.weather.failing_commits, user.weather.disk_full = 0, False
        user.node.process.restart()
