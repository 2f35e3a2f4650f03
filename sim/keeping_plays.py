"""What users do to look after a wallet, and the passing of time."""

from __future__ import annotations

import random

from arknode.messages.coins import Purpose
from arknode.messages.errors import ArknodeError
from arknode.protocol.outpoint import Outpoint
from arknode.sim.plays import Plays, wake
from arknode.sim.run import HOUR, Run, User

PLAYS = Plays()


@PLAYS.weight(2)
def sync(run: Run, user: User, rng: random.Random) -> object:
    return user.node.sync(timeout=rng.choice((1, 30)), full=rng.random() < 0.3)


@PLAYS.weight(4)
def idle(run: Run, user: User, rng: random.Random) -> object:
    """Some hours pass; or days, until the first coin is due for refresh, critical or expired."""
    world = run.world
    expiries = (coin.expires_at for each in run.users for coin in each.node.vtxos())
    left = min((at - world.now for at in expiries if at > world.now), default=0)
    hours_short = rng.choice((20, 20, 20, 20, 4, -3))
    days = left - hours_short * HOUR if rng.random() < 0.6 else 0
    world.advance(max(days, rng.choice((2, 14, 25)) * HOUR))
    world.run(rng.choice((0, 1)))
    return days


@PLAYS.weight(1)
def rotate(run: Run, user: User, rng: random.Random) -> object:
    return user.node.rotate()


@PLAYS.weight(1)
def export_vtxos(run: Run, user: User, rng: random.Random) -> object:
    user.package = user.node.export_vtxos()
    return user.package


@PLAYS.weight(1)
def import_vtxos(run: Run, user: User, rng: random.Random) -> object:
    """However stale the package has become."""
    return user.node.import_vtxos(user.package) if user.package else None


@PLAYS.weight(1)
def inspect(run: Run, user: User, rng: random.Random) -> object:
    run.audit(user)
    run.check_dump(user)
    return user


@PLAYS.weight(1)
def back_up(run: Run, user: User, rng: random.Random) -> object:
    name = f"{user.name}-backup-{run.steps_taken}"
    backup = user.node.backup(run.world.directory / name)
    user.backup = name
    return backup


@PLAYS.weight(0.8)
def restore(run: Run, user: User, rng: random.Random) -> object:
    """The disk is lost. The last backup takes its place, or else the words make a new wallet."""
    lost = user.node
    if user.restores:
        return None
    words, scripts = lost.mnemonic(), {purpose: user.scripts(purpose) for purpose in Purpose}
    lost.process.kill()
    try:
        found = run.wallet(user.backup or f"{user.name}-new", mnemonic=words)
    except ArknodeError:
        wake(user)
        raise
    user.node, user.earlier_scripts = found, scripts
    user.restores += 1
    run.wiretap.forgive(Outpoint(coin.outpoint) for coin in lost.vtxos())
    lost.close(wait=False)
    run.adopt(user)
    return found.import_vtxos(user.package) if user.package else found
