"""Using, changing and leaving a delegate; trips that it covers; and delegates that fail."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from arknode.actors.policy import BLOCK
from arknode.devnet import wire
from arknode.messages.actions import Kind, Status
from arknode.messages.coins import Purpose
from arknode.protocol.outpoint import Outpoint
from arknode.sim import truth
from arknode.sim.cold_hosts import LIMITS
from arknode.sim.delegate import SimDelegate
from arknode.sim.passing import live_through
from arknode.sim.plays import Plays, wake
from arknode.sim.run import HOUR, Run, User
from arknode.sim.violation import Violation

if TYPE_CHECKING:
    from arknode.devnet.operator.records import Intent

_MOST_DELEGATES = 2


class _Renewal(NamedTuple):
    user: User
    commitment: str
    intent: Intent
    to_delegate: int


def _delegates(run: Run) -> list[SimDelegate]:
    return [each for each in run.world.servers.values() if isinstance(each, SimDelegate)]


def _renewals(run: Run) -> Iterator[_Renewal]:
    """By the operator's records and the chain: each intent that a delegate carried out."""
    if not (keys := {each.key for each in _delegates(run)}):
        return
    records = run.world.operator.records
    owners = {script: user for user in run.users for script in user.scripts(Purpose.VTXO)}
    for txid, batch in records.commitments.items():
        for intent in records.batches[batch].intents if run.world.chain.transaction(txid) else ():
            if keys & set(intent.cosigners):
                user = owners[records.vtxos[intent.vtxos[0]].script]
                paid = (
                    out for out in intent.offchain_outputs if owners.get(out.script) is not user
                )
                yield _Renewal(user, txid, intent, sum(out.amount for out in paid))


def _heal(delegate: SimDelegate) -> None:
    delegate.forgets, delegate.intercept = False, None
    delegate.process.crash_after(None)
    if not delegate.process.alive:
        delegate.restart()


def _finish(run: Run) -> None:
    for delegate in _delegates(run):
        _heal(delegate)


def judge(run: Run) -> None:
    """Each renewal is one entry with both fees. A restored history only estimates the past."""
    for user, commitment, intent, to_delegate in _renewals(run):
        done = user.node.history(status=Status.SUCCESSFUL)
        booked = [it for it in done if it.txid == commitment and {*it.inputs} & {*intent.vtxos}]
        entries = [(it.kind, it.fee, it.amount, {*it.inputs}) for it in booked]
        fee = intent.fee + to_delegate
        if entries != [(Kind.REFRESH, fee, -fee, {*intent.vtxos})] and not user.restores:
            message = f"the renewal of {intent.vtxos[0]} for {fee} sat is booked as {entries}"
            raise Violation("delegation", f"{user.name}: {message}")


PLAYS = Plays(
    finish=_finish,
    judge=judge,
    traded=lambda run: -sum(it.to_delegate for it in _renewals(run)),
    fees=lambda run, user: sum(it.to_delegate for it in _renewals(run) if it.user is user),
)


@PLAYS.weight(3)
def use_delegate(run: Run, user: User, rng: random.Random) -> object:
    known = _delegates(run)
    if not known or (len(known) < _MOST_DELEGATES and rng.random() < 0.3):
        fee = rng.choice((0, 400, 1_000))
        known = [run.world.delegate(f"delegate-{len(known)}", fee=fee)]
    if user.cold:
        keys = [each.key[1:].hex() for each in _delegates(run)]
        user.cold.signer.set_limits(**LIMITS, delegates=keys)
    return user.node.delegation.use(rng.choice(known).url)


@PLAYS.weight(0.7)
def stop_delegating(run: Run, user: User, rng: random.Random) -> object:
    return user.node.delegation.stop() if user.node.delegation.status().url else None


@PLAYS.weight(1.5)
def upset_delegate(run: Run, user: User, rng: random.Random) -> object:
    """It goes down, crashes, says yes and does nothing, or lies about itself and its work."""
    if not (known := _delegates(run)):
        return None
    delegate, trouble = rng.choice(known), rng.choice(("down", "crash", "idle", "lie"))
    run.tally.faults[f"delegate_{trouble}"] += 1
    if trouble == "down":
        delegate.kill()
    elif trouble == "crash":
        delegate.process.crash_after(rng.randint(1, 12), effects_run=rng.random() < 0.5)
    elif trouble == "idle":
        delegate.forgets = True
    else:
        delegate.intercept = partial(_lie, random.Random(rng.getrandbits(32)))
    run.world.later(rng.choice((5, 400, 20 * HOUR, 200 * HOUR)), partial(_heal, delegate))
    return trouble


def _lie(rng: random.Random, request: wire.Request, response: wire.Response) -> wire.Response:
    said = json.loads(response.body)
    if request.method == "POST":  # It keeps the request all the same.
        return wire.Response.json({"code": 9, "message": "not taken"}, 500)
    if "pubkey" in said:
        other = "02" + "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798"
        return wire.Response.json(said | rng.choice(({}, {"fee": "50000"}, {"pubkey": other})))
    for branch in said.get("branches", ()):
        branch["treeTxs"], branch["connectorTxs"] = branch["connectorTxs"], branch["treeTxs"]
    return wire.Response.json(said, response.status)


@PLAYS.weight(1.5)
def meet_renewal(run: Run, user: User, rng: random.Random) -> object:
    """Time passes until a request falls due, so that the next steps race the delegate's batch."""
    dates = [it.valid_at for it in user.node.delegation.requests() if it.valid_at > run.world.now]
    if dates:
        live_through(run, max(0, min(dates) - run.world.now - 30))
        run.world.run(max(0, min(dates) - run.world.now) + rng.choice((-1, 0, 0, 1, 60)))
    return dates or None


@PLAYS.weight(1.5)
def take_trip(run: Run, user: User, rng: random.Random) -> object:
    """The wallet is off for as long as it says that it may be, and no coin may expire for that."""
    world = run.world
    if not user.node.delegation.status().url:
        return None
    world.keep_appointments(math.inf)  # Its date counts on servers that work.
    _finish(run)
    user.node.sync(timeout=600)
    until = user.node.delegation.flush().off_until
    accepted = [it for it in user.node.delegation.requests() if it.status == "accepted"]
    held = {at for each in _delegates(run) for it in each.requests("waiting") for at in it.coins}
    promised = [it for it in accepted if held >= {*it.coins} and it.valid_at < (until or 0)]
    if not (until and promised):
        return None
    user.node.process.kill()
    for due in sorted(it.valid_at for it in promised):
        live_through(run, max(0, due - world.now - BLOCK))
        for _ in range(3):
            world.run(BLOCK)
            world.chain.mine()
    live_through(run, max(0, until - world.now) * rng.choice((0.1, 1)))
    _check_alive(run, user, [Outpoint(at) for it in promised for at in it.coins])
    wake(user)
    return until


def _check_alive(run: Run, user: User, coins: list[Outpoint]) -> None:
    """Each, or the coin that replaced it. One that others have published is past renewing."""
    records, own = run.world.operator.records, set(user.scripts(Purpose.VTXO))
    made = [vtxo for script in own for vtxo in records.vtxos_of(script) if not vtxo.preconfirmed]
    for old in (records.vtxos[at] for at in coins):
        heirs = [vtxo for vtxo in made if old.settled_by in vtxo.commitment_txids]
        for coin in heirs if old.settled_by else [old]:
            is_lost = coin.expires_at <= run.world.now and truth.is_unspent(run, coin.outpoint)
            if is_lost and not coin.unrolled:
                message = f"{coin.outpoint} expired before the date until which it might stay off"
                raise Violation("expiry", f"{user.name}: {message}")
