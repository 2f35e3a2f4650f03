"""Receiving, sending and burning assets, and accounting for every unit of each."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

from arknode.messages.actions import Status
from arknode.messages.coins import Purpose
from arknode.messages.errors import NotFound
from arknode.protocol.address import ArkAddress
from arknode.protocol.assets import MAX_ASSET_AMOUNT
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.sim import truth
from arknode.sim.plays import Plays, fresh_address, new_key, place
from arknode.sim.run import Run, User
from arknode.sim.violation import Violation

_BURNT = b""
"""Stands for the payee's script."""


@dataclass(slots=True)
class _Notes:
    told: Counter[tuple[str, bytes, str, int]] = field(default_factory=Counter)
    """Who asked to part with how much of which asset, and to which script."""
    burns: dict[str, tuple[str, bytes, str, int]] = field(default_factory=dict)
    """Those that are burns, by key."""


_NOTES = WeakKeyDictionary[object, _Notes]()


def _notes(run: Run) -> _Notes:
    return _NOTES.setdefault(run, _Notes())


def check_units(run: Run) -> Counter[tuple[str, bytes, str, int]]:
    """Each unit is on a coin of whoever got it last, or was burnt; and none moved unasked.

    Returns what has moved, by the operator's records.
    """
    records, moved = run.world.operator.records, Counter[tuple[str, bytes, str, int]]()
    owners = {script: user.name for user in run.users for script in user.scripts(Purpose.VTXO)}
    owed = {user.name: Counter(user.assets) for user in run.users}
    for payment in (each for each in records.offchain_txs.values() if each.is_final):
        spent = [records.vtxos[at] for at in payment.checkpoints]
        left = sum((Counter(vtxo.assets) for vtxo in spent), Counter())
        if not left or not (payer := owners.get(spent[0].script)):
            continue
        owed[payer].subtract(left)
        outputs = range(len(records.psbt(payment.txid).tx.outputs))
        for vtxo in filter(
            None, (records.vtxos.get(Outpoint.of(payment.txid, n)) for n in outputs)
        ):
            left.subtract(vtxo.assets)
            if payee := owners.get(vtxo.script):
                owed[payee].update(vtxo.assets)
            if payee != payer:
                moved.update((payer, vtxo.script, *pair) for pair in vtxo.assets.items())
        moved.update((payer, _BURNT, asset, units) for asset, units in left.items() if units)
    for name, script, asset, units in moved - _notes(run).told:
        verb = "burnt" if script == _BURNT else "gave away"
        raise Violation("assets", f"{name} {verb} {units} of {asset}, and was not told to")
    for user in run.users:
        kept, due = truth.assets(run, user), owed[user.name]
        for asset in sorted(asset for asset in {*kept, *due} if kept[asset] != due[asset]):
            message = f"was given {due[asset]} of {asset}, and its coins carry {kept[asset]}"
            raise Violation("assets", f"{user.name} {message}")
    return moved


def judge(run: Run) -> None:
    moved, burns = check_units(run), _notes(run).burns
    said, unsure = Counter[object](), Counter[object]()
    for order in (order for order in run.orders if order.key in burns):
        (unsure if order.forgotten else said)[burns[order.key]] += (
            order.forgotten or _has_succeeded(order.user, order.key)
        )
    for burn in set(burns.values()):
        if not said[burn] <= moved[burn] <= said[burn] + unsure[burn]:
            message = f"says that {said[burn]} burns of {burn[3]} succeeded, and made {moved[burn]}"
            raise Violation("assets", f"{burn[0]} {message}")
    for user in run.users:
        _check_books(run, user)


def _has_succeeded(user: User, key: str) -> bool:
    try:
        return user.node.operation(key=key).status is Status.SUCCESSFUL
    except NotFound:
        return False


def _check_books(run: Run, user: User) -> None:
    vtxos, real, booked = run.world.operator.records.vtxos, Counter[str](), Counter[str]()
    for vtxo in filter(None, (vtxos.get(Outpoint(at)) for at in truth.coins(run, user))):
        real.update(vtxo.assets)
    for movement in user.node.assets.history():
        for move in movement.assets if movement.status is Status.SUCCESSFUL else ():
            booked[move.asset] += move.amount
    shown = Counter({each.asset: each.total for each in user.node.assets.balances()})
    for asset in sorted({*real, *booked, *shown}):
        if not real[asset] == shown[asset] == booked[asset]:
            words = f"shows {shown[asset]}, and its history comes to {booked[asset]}"
            raise Violation("assets", f"{user.name} holds {real[asset]} of {asset}, {words}")


PLAYS = Plays(judge=judge)


@PLAYS.weight(1)
def get_asset(run: Run, user: User, rng: random.Random) -> str | None:
    if not run.world.operator.running:
        return None
    output = TxOut(rng.choice((330, 500, 2_000, 30_000)), user.node.script())
    amounts = [rng.choice((1_000, 10**12, MAX_ASSET_AMOUNT)) for _ in range(rng.randint(1, 3))]
    said = {"ticker": "\x1b[2J=SAME", "decimals": rng.choice(("", "0", "2", "18"))}
    vtxo = run.world.operator.issue(output, *amounts, metadata=said)
    run.funding[vtxo.outpoint] = vtxo.amount
    user.assets |= vtxo.assets
    return vtxo.outpoint


def _some_units(run: Run, user: User, rng: random.Random) -> tuple[str, int] | None:
    """Mostly a part; sometimes all, or too much. A user with no asset is first given some."""
    if not user.node.assets.balances() and get_asset(run, user, rng):
        user.node.sync(60)
    if not (held := user.node.assets.balances()):
        return None
    it = rng.choice(held)
    units = rng.choice((1, *[rng.randint(1, max(1, it.total // 3))] * 4, it.total, it.total + 1))
    return it.asset, min(units, MAX_ASSET_AMOUNT)


@PLAYS.weight(4)
def send_asset(run: Run, user: User, rng: random.Random) -> object:
    rows, scripts = list[tuple[str, int | None]](), list[bytes]()
    for _ in range(rng.choice((1, 1, 2, 3))):
        if not (chosen := _some_units(run, user, rng)):
            return None
        asset, units = chosen
        payee = rng.choice([other for other in run.users if other.node.process.alive] or [user])
        if rng.random() < 0.3 and not payee.earlier_scripts:
            uri = payee.node.assets.receive(asset, units, label=new_key(run))
            script = ArkAddress.decode(uri.partition("ark=")[2].partition("&")[0]).script
            rows.append((uri, None))
        else:
            address, script = fresh_address(run, payee)
            rows.append((f"bitcoin:?ark={address}&assetid={asset}", units))
        scripts.append(script)
        _notes(run).told[user.name, script, asset, units] += 1
    return place(run, user, partial(user.node.assets.send, rows), dict.fromkeys(scripts))


@PLAYS.weight(1)
def burn_asset(run: Run, user: User, rng: random.Random) -> object:
    if not (chosen := _some_units(run, user, rng)):
        return None
    notes, burn = _notes(run), (user.name, _BURNT, *chosen)
    notes.told[burn] += 1
    notes.burns[new_key(run)] = burn
    return place(run, user, partial(user.node.assets.burn, *chosen), {})
