"""Coins that nobody asked for. Anybody who knows an address can send them."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Sequence

from arknode.devnet.operator.errors import Refusal
from arknode.protocol.tx import TxOut
from arknode.sim.passing import live_through
from arknode.sim.run import HOUR, Run, User

_SHORT_LIFETIMES = (12 * 512, 180 * 512)
"""Under two hours, and just over a day."""


def asset_coin(run: Run, user: User, rng: random.Random) -> None:
    """It carries one or two new assets."""
    if run.world.operator.running:
        output = TxOut(rng.choice((330, 330, 30_000)), user.node.script())
        amounts = [rng.choice((1, 500, 2**64 - 1)) for _ in range(rng.randint(1, 2))]
        vtxo = run.world.operator.issue(output, *amounts)
        run.funding[vtxo.outpoint] = vtxo.amount
        user.assets |= vtxo.assets


def dying_coin(run: Run, user: User, rng: random.Random) -> None:
    sats, left = rng.choice((330, 330, 2_000, 30_000)), rng.choice((1_200, 1_200, 5 * HOUR))
    give(run, user, [sats], lifetime=rng.choice(_SHORT_LIFETIMES), left=left)


def deep_coin(run: Run, user: User, rng: random.Random) -> None:
    give(run, user, [rng.choice((330, 4_000, 30_000))], hops=rng.choice((3, 10)))


def dust_flood(run: Run, user: User, rng: random.Random) -> None:
    give(run, user, [330] * rng.choice((10, 10, 25)))


def give(
    run: Run, user: User, amounts: Sequence[int], hops: int = 0, lifetime: int = 0, left: int = 0
) -> None:
    """After `hops` payments, from a batch of that lifetime once it has only `left` seconds."""
    operator = run.world.operator
    if not operator.running:
        return
    usual = operator.settings.batch_expiry
    operator.configure(batch_expiry=lifetime or usual)
    stranger = operator.stranger(sum(amounts))
    operator.configure(batch_expiry=usual)
    if lifetime > left:
        live_through(run, lifetime - left)
    with contextlib.suppress(Refusal):  # The operator has changed its key, say.
        for _ in range(hops):
            stranger.deepen()
        script = user.node.script()
        paid = stranger.pay([TxOut(sats, script) for sats in amounts])
        run.funding |= {vtxo.outpoint: vtxo.amount for vtxo in paid}
