"""What the users do. Each starts an operation and walks away, so that operations overlap."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial

from arknode.operation import Operation
from arknode.protocol.address import ArkAddress, onchain_address
from arknode.protocol.network import Network
from arknode.sim.run import Order, Run, User

Play = Callable[[Run, User, random.Random], object]
WORKLOAD: dict[str, tuple[int, Play]] = {}
HOUR = 3600


def _weight(weight: int) -> Callable[[Play], Play]:
    def enrol(play: Play) -> Play:
        WORKLOAD[play.__name__] = (weight, play)
        return play

    return enrol


def fund(run: Run, user: User, sats: int, *, onchain: bool = False) -> None:
    script = user.node.script(onchain=onchain, boarding=not onchain)
    run.funding[run.world.chain.fund(script, sats)] = sats


def place(run: Run, order: Order) -> None:
    run.orders.append(order)
    order.place()


def some_amount(user: User, rng: random.Random) -> int:
    """Mostly affordable; sometimes tiny, nearly everything, or too much."""
    held = max(1_000, user.node.balance().spendable)
    return rng.choice((rng.randint(330, max(331, held // 4)),) * 6 + (330, held - 100, held + 1))


def some_coins(user: User, rng: random.Random) -> list[str] | None:
    coins = [coin.outpoint for coin in user.node.vtxos()]
    return rng.sample(coins, min(len(coins), rng.randint(1, 2))) or None


def stranger(rng: random.Random) -> tuple[str, bytes]:
    script = b"\x00\x14" + rng.randbytes(20)
    return onchain_address(script, Network.REGTEST), script


def _pay(run: Run, user: User, rng: random.Random, method: Callable[..., Operation]) -> None:
    key, amount = f"order-{rng.getrandbits(32)}", some_amount(user, rng)
    payee = rng.choice([other for other in run.users if other.node.process.alive] or [user])
    address = payee.node.receive(key)
    call = partial(method, address, amount, key=key)
    place(run, Order(user, key, ArkAddress.decode(address).script, call, amount))


@_weight(4)
def deposit(run: Run, user: User, rng: random.Random) -> None:
    fund(run, user, rng.randint(2_000, 300_000))


@_weight(5)
def board(run: Run, user: User, rng: random.Random) -> None:
    user.node.board()


@_weight(18)
def send(run: Run, user: User, rng: random.Random) -> None:
    _pay(run, user, rng, user.node.send)


@_weight(4)
def send_in_round(run: Run, user: User, rng: random.Random) -> None:
    _pay(run, user, rng, partial(user.node.send, in_round=True))


@_weight(3)
def prepare(run: Run, user: User, rng: random.Random) -> None:
    _pay(run, user, rng, user.node.prepare)


@_weight(4)
def commit_or_cancel(run: Run, user: User, rng: random.Random) -> None:
    if pending := user.node.pending():
        prepared = [movement for movement in pending if movement.stage == "prepared"]
        rng.choice((user.node.commit, user.node.cancel))(rng.choice(prepared or pending).id)


@_weight(6)
def repeat(run: Run, user: User, rng: random.Random) -> None:
    """As a host does that never heard the outcome."""
    if orders := [order for order in run.orders if order.user is user]:
        rng.choice(orders[-4:]).place()


@_weight(5)
def refresh(run: Run, user: User, rng: random.Random) -> None:
    coins = some_coins(user, rng) if rng.random() < 0.6 else None
    user.node.refresh(coins, all=coins is None, merge=rng.random() < 0.3)


@_weight(2)
def leave(run: Run, user: User, rng: random.Random) -> None:
    key, (address, script) = f"leave-{rng.getrandbits(32)}", stranger(rng)
    if coins := some_coins(user, rng):
        call = partial(user.node.leave, address, coins[:1], key=key)
        place(run, Order(user, key, script, call, None, onchain=True))


@_weight(2)
def sync(run: Run, user: User, rng: random.Random) -> None:
    user.node.sync(timeout=rng.choice((1, 30)))


@_weight(4)
def idle(run: Run, user: User, rng: random.Random) -> None:
    """Days pass in leaps that are shorter than the window in which a coin is refreshed."""
    for _ in range(rng.choice((1, 2, 5, 10))):
        run.world.advance(rng.randint(12, 17) * HOUR)
        run.world.run(1)
