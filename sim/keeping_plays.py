"""What users do to look after a wallet, and the passing of time."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from arknode.messages.coins import Purpose
from arknode.messages.errors import ArknodeError
from arknode.messages.restore import RESTORER, Restore
from arknode.node import Node
from arknode.protocol.outpoint import Outpoint
from arknode.sim.plays import Plays, wake
from arknode.sim.run import HOUR, Run, User

PLAYS = Plays()


@PLAYS.weight(2)
def sync(run: Run, user: User, rng: random.Random) -> object:
    return user.node.sync(timeout=rng.choice((1, 30)), full=rng.random() < 0.3)


@PLAYS.weight(4)
def idle(run: Run, user: User, rng: random.Random) -> object:
    """Every machine sleeps for hours; or for days, until a coin is due, critical or expired."""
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
    return None if user.restores else replace_disk(run, user)


def replace_disk(run: Run, user: User, ruin: Callable[[], bool] = lambda: True) -> object:
    """From the mirror, else the last backup, else the words. `ruin` may yet spare the disk."""
    lost, name = user.node, user.backup or f"{user.name}-new"
    words = None if user.cold else lost.mnemonic()
    scripts = {purpose: user.scripts(purpose) for purpose in Purpose}
    coins, options = [Outpoint(coin.outpoint) for coin in lost.vtxos()], dict[str, Any]()
    if mirror := lost.process.mirror:
        name, options = f"{user.name}-new", {"mirror": mirror.path, "mirror_wait": mirror.waits}
    elif not (user.backup or run.world.operator.running):
        return None  # The words make no wallet without an operator.
    delegates = lost.restore_delegates()  # The user has written them beside the words.
    if not ruin():
        return None
    lost.process.kill()
    try:
        if mirror:
            Node.restore_mirror(mirror.path, run.world.directory / name)
        found = run.wallet(name, user.cold, mnemonic=words, delegates=delegates, **options)
    except ArknodeError:
        wake(user)
        raise
    user.node, user.earlier_scripts = found, scripts
    user.restores += 1
    run.wiretap.forgive(coins, mirrored=user.keeps_keys)
    if not user.keeps_keys:  # What the lost disk alone knew is not owed by its successor.
        user.watches.clear()
    lost.close(wait=False)
    if unknown := sorted({*delegates} - {*found.restore_delegates()}):  # The backup is older.
        found.process.ask(RESTORER, Restore(delegates=tuple(map(bytes.fromhex, unknown))))
    run.adopt(user)
    return found.import_vtxos(user.package) if user.package else found
