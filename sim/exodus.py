"""The operator disappears, and every wallet must really get its balance on chain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from arknode.actors.policy import BLOCK
from arknode.api.views import Movement, VtxoInfo
from arknode.devnet.chain import TxRecord
from arknode.messages.coins import Purpose
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import ANCHOR
from arknode.sim import promise, thief, truth
from arknode.sim.ending import (
    FEE_COIN,
    do_own_part,
    drive,
    follow_chain,
    heal,
    look_at_chain,
)
from arknode.sim.faults import bad_network, crash, eviction, failed_commits, reorg
from arknode.sim.passing import live_through
from arknode.sim.plays import fund
from arknode.sim.run import DAY, HOUR, POLICY, Play, Run, User
from arknode.sim.violation import Violation

_SETBACKS = (reorg, reorg, eviction, crash, crash, failed_commits, bad_network)
_MOST_DEADLINES = 2
_BLOCKS_TO_GIVE_UP = 18
FEE_COINS = 3
STEP_FEE = 500
"""More than it costs, at 1 sat/vB, to publish one transaction of one input with its fee child."""


@dataclass(frozen=True, slots=True)
class Claim:
    """What a wallet's balance said once the operator was gone."""

    user: User
    sats: int
    pending: list[Movement]
    mined: frozenset[str]
    """Its transactions whose fees the balance had already borne."""
    excused: frozenset[str]
    """Its coins that cannot exit, which `sats` leaves out."""


def leave_to_the_nodes(run: Run) -> None:
    """No user lifts a finger until the next few deadlines have passed."""
    _leave_expired_coins(run)
    for _ in range(_MOST_DEADLINES):
        exposed = [each for user in run.users for each in promise.deadlines(run, user)[:1]]
        if not exposed:
            return
        live_through(run, max(0, min(each.expiry for each in exposed) - run.world.now) + BLOCK)


def _leave_expired_coins(run: Run) -> None:
    """Sleep excuses a coin's expiry, but not leaving it there once the node is back."""
    at_first = {user: promise.forsaken(run, user) for user in run.users}
    if not any(at_first.values()):
        return
    live_through(run, DAY)  # An exit that could not start is tried again that rarely.
    for _ in range(_BLOCKS_TO_GIVE_UP):
        live_through(run, BLOCK)
    for user, vtxos in at_first.items():
        run.tally.deadlines["unswept"] += len(vtxos)
        left = {vtxo.outpoint for vtxo in promise.forsaken(run, user)}
        for vtxo in (each for each in vtxos if each.outpoint in left):
            coin = f"{user.name}: {vtxo.outpoint} ({vtxo.amount} sat)"
            raise Violation("expiry", f"{coin} has expired unswept, and its node does not exit it")


def leave_without_operator(run: Run, *, fraud: bool, setbacks: Sequence[Play] = _SETBACKS) -> None:
    world = run.world
    for user in run.users:
        for _ in range(FEE_COINS):
            fund(run, user, FEE_COIN, onchain=True)
    drive(run)
    claims = [_claim(run, user) for user in run.users]
    terms = run.profile.settings
    past_delay = terms.exit_delay + 2 * HOUR
    if fraud and (bait := thief.publish_spent(run, run.rng, paid_on=True)):
        run.tally.faults["theft_attempt"] += 1
        for _ in range(past_delay // (3 * HOUR) + 1):  # In leaps that a running node sees.
            follow_chain(run)
            world.advance(3 * HOUR)
            thief.try_to_take(run, bait)
    rough = run.rng.random() < 0.5
    for pause in (past_delay, terms.boarding_delay, past_delay, 0):
        world.chain.auto_mine = not rough
        for user in run.users:
            _take_everything(run, user)
        if rough:
            _suffer_setbacks(run, setbacks)
        follow_chain(run)
        if all(map(_has_left, claims)):
            break
        world.chain.auto_mine = not rough
        world.advance(pause)
        if rough:
            _suffer_setbacks(run, setbacks)
        follow_chain(run)
        if all(map(_has_left, claims)):
            break
    for claim in claims:
        _check_kept(run, claim)


def _has_left(claim: Claim) -> bool:
    """All is on chain, but for excused coins that the node does not try to exit either."""
    node = claim.user.node
    idle = (coin for coin in node.vtxos() if coin.state != "unilateral_exit")
    balance, stays = node.balance(), sum(it.amount for it in idle if it.outpoint in claim.excused)
    return balance.total == balance.onchain + stays


def _suffer_setbacks(run: Run, setbacks: Sequence[Play]) -> None:
    """A few blocks come one by one, with a fault after each. Then all heals."""
    rng = run.rng
    for _ in range(rng.randint(2, 5)):
        run.world.chain.mine()
        look_at_chain(run)
        fault = rng.choice(setbacks)
        run.tally.faults[fault.__name__] += 1
        run.attempt(run.world.at_once, fault, run, rng.choice(run.users), rng)
        look_at_chain(run)
    heal(run)
    run.world.run(POLICY.chain_poll_seconds)  # For whatever had backed off.


def _take_everything(run: Run, user: User) -> None:
    do_own_part(run, user)
    if any(coin.state != "unilateral_exit" for coin in user.node.vtxos()):
        run.attempt(user.node.exit, all=True, abandon_assets=True)
    if user.node.balance().boarding:
        run.attempt(user.node.sweep)


def _claim(run: Run, user: User) -> Claim:
    node = user.node
    excused = {it.outpoint: it.amount for it in node.vtxos() if _cannot_exit(run, user, it)}
    mined = frozenset(each.tx.txid for each in truth.own_transactions(run, user))
    sats = node.balance().total - sum(excused.values())
    return Claim(user, sats, node.pending(), mined, frozenset(excused))


def _cannot_exit(run: Run, user: User, coin: VtxoInfo) -> bool:
    """Swept, and not shown as spendable; or never confirmed; or worth less than its exit."""
    record = run.world.operator.records.vtxos.get(Outpoint(coin.outpoint))
    if record and record.swept and coin.state != "live":
        return True
    is_mined = record and all(map(run.world.chain.confirmations, record.commitment_txids))
    if coin.finality == "unconfirmed" and not is_mined:
        return True
    path = user.node.export_exit([coin.outpoint])
    return coin.amount <= STEP_FEE * (len(path) + 1)


def _check_kept(run: Run, claim: Claim) -> None:
    user = claim.user
    made = [each for each in truth.own_transactions(run, user) if each.tx.txid not in claim.mined]
    quoted = {movement.txid: movement.fee for movement in claim.pending}  # In a spike, maybe.
    ordered = [(rate, _path(run, user, id)) for id, rate in user.exit_rates.items()]
    for record in made:
        size, txids = _paid_for(run, record), {record.tx.txid, *_anchored(record)}
        fair = max([2 * STEP_FEE + 2 * size, *(r * size for r, path in ordered if path & txids)])
        if record.fee > max(fair, quoted.get(record.tx.txid, 0)):
            raise Violation("fees", f"{user.name} paid {record.fee} sat for {record.tx.txid}")
    fees = sum(record.fee for record in made)
    # A return names its payment only once it has a route.
    paid = sum(_outgoings(run, user.node.operation(each.id).movement) for each in claim.pending)
    held = sum(truth.coins_on_chain(run, user, Purpose.ONCHAIN).values())
    if (short := claim.sats - fees - paid - held) > 0:
        story = f"was promised {claim.sats} sat, paid out {paid} and {fees} in fees"
        raise Violation("exit", f"{user.name} {story}, and has {held} on chain: {short} short")


def _paid_for(run: Run, record: TxRecord) -> int:
    """Its own size, and that of the parent whose anchor it spends."""
    parents = map(run.world.chain.transaction, _anchored(record))
    return record.vsize + sum(parent.vsize for parent in parents if parent)


def _anchored(record: TxRecord) -> Iterator[str]:
    pairs = zip(record.tx.inputs, record.prevouts, strict=True)
    return (each.outpoint.txid for each, out in pairs if out == ANCHOR)


def _path(run: Run, user: User, exit_id: str) -> set[str]:
    """An exit's last transaction and its ancestors. Empty if a restore forgot the exit."""
    path = set[str]()
    left = [each.txid for each in user.node.history() if each.id == exit_id and each.txid]
    while left:
        if (txid := left.pop()) not in path and (record := run.world.chain.transaction(txid)):
            path.add(txid)
            left += (each.outpoint.txid for each in record.tx.inputs)
    return path


def _outgoings(run: Run, movement: Movement) -> int:
    """What an operation that was still pending turned out to pay."""
    onchain = movement.kind not in ("send", "channel")
    scripts = (payment.script for payment in movement.payments)
    return sum(sum(truth.payments_to(run, script, onchain=onchain)) for script in scripts)
