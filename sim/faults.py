"""What goes wrong. Each fault passes by itself, or when the run heals."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterable
from functools import partial

from arknode.actors.policy import BLOCK
from arknode.devnet.chain import Rejected, faucet
from arknode.devnet.chain.standard import MIN_RELAY_FEE_RATE
from arknode.devnet.operator import SessionSchedule
from arknode.devnet.profile import MAINNET
from arknode.messages.coins import Purpose
from arknode.messages.round_state import Acked, NoncesSent, Phase, SignaturesSent, TreeSigned
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.sim import promise, strangers, thief
from arknode.sim.damage import flip_bits
from arknode.sim.keeping_plays import replace_disk
from arknode.sim.passing import live_through
from arknode.sim.plays import Plays, pay_stranger, wake
from arknode.sim.run import DAY, FEES, HOUR, Run, User
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.txn import View

FAULTS = Plays()
_IN_BATCH = (Acked, NoncesSent, TreeSigned, SignaturesSent)
LIES = (
    "error_after_register",
    "drop_intents",
    "unsafe_expiry",
    "misstated_expiry",
    "foreign_tree",
    "wrong_batch_script",
    "omit_deposits",
    "omit_onchain_outputs",
    "short_output",
    "drop_asset_packet",
    "missing_tree_signature",
    "bad_tree_signature",
    "unrelated_connector",
    "withhold_commitment",
    "bad_ark_signature",
    "missing_checkpoint_signature",
    "missing_ark_signature",
    "bad_checkpoint_signature",
    "unsigned_offboard",
    "withhold_offboard",
    "serve_bad_signature",
    "serve_wrong_amount",
    "serve_missing_ancestor",
    "forget_subscriptions",
    "silent_subscriptions",
)


def _for_a_while(run: Run, rng: random.Random, target: object, name: str, value: object) -> None:
    setattr(target, name, value)
    run.world.later(rng.choice((1, 5, 40, 200)), partial(setattr, target, name, type(value)()))


def _unkind(run: Run, seconds: float, trait: str, value: object) -> None:
    """Give the network a trait for that long."""
    profile, configure = run.profile, run.world.devnet.configure
    usual = getattr(profile if hasattr(profile, trait) else profile.settings, trait)
    configure(**{trait: value})
    run.world.later(seconds, partial(configure, **{trait: usual}))


def _raise_fees(run: Run, rate: float, seconds: float) -> None:
    run.world.chain.fee_rate = rate
    run.world.later(seconds, partial(setattr, run.world.chain, "fee_rate", MIN_RELAY_FEE_RATE))


@FAULTS.weight(10)
def crash(run: Run, user: User, rng: random.Random) -> None:
    """Mostly it commits after every turn until then, so that it can die between any two."""
    process = user.node.process
    process.crash_after(rng.randint(1, 12), effects_run=rng.random() < 0.5)
    process.dispatcher.batch_size = rng.choice((1, 1, 4, process.batch_size))


@FAULTS.weight(3)
def absence(run: Run, user: User, rng: random.Random) -> None:
    user.node.process.kill()
    run.world.later(rng.choice((1, 40, 100, 20 * HOUR, 200 * HOUR)), partial(wake, user))


@FAULTS.weight(0.5)
def hibernation(run: Run, user: User, rng: random.Random) -> None:
    """It stops in the middle of whatever it does, and its coins expire before anything goes on."""
    user.node.process.kill()
    run.world.advance(run.profile.settings.batch_expiry + rng.choice((-18, 2, 32)) * HOUR)
    wake(user)


@FAULTS.weight(1.5)
def abandoned_round(run: Run, user: User, rng: random.Random) -> None:
    """It joins a batch, and vanishes at one of its steps."""
    process, phase = user.node.process, rng.choice(_IN_BATCH)
    if process.alive:
        user.node.refresh(all=True)
        if run.world.run_until(lambda: process.holds(partial(_has_reached, phase)), 3):
            process.kill()
            run.world.later(rng.choice((1, 40, 100)), partial(wake, user))


def _has_reached(phase: type[Phase], view: View) -> bool:
    return any(isinstance(round.phase, phase) for round in OPEN_ROUNDS.values(view))


@FAULTS.weight(2)
def failed_commits(run: Run, user: User, rng: random.Random) -> None:
    user.weather.failing_commits = rng.randint(1, 3)


@FAULTS.weight(1)
def full_disk(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.weather, "disk_full", True)


@FAULTS.weight(6)
def bad_network(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.weather, "noise", rng.choice((0.03, 0.1, 0.3)))


@FAULTS.weight(2)
def dropped_streams(run: Run, user: User, rng: random.Random) -> None:
    user.node.process.transports[0].cut_streams()


@FAULTS.weight(2)
def lagging_indexer(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, run.world.operator.faults, "indexer_lag", rng.choice((0.5, 5.0, 45.0)))


@FAULTS.weight(3)
def operator_outage(run: Run, user: User, rng: random.Random) -> None:
    operator = run.world.operator
    if operator.running:
        operator.stop()
        run.world.later(rng.choice((0, 0, 3, 90, 10 * HOUR)), operator.start)


@FAULTS.weight(5)
def lying_operator(run: Run, user: User, rng: random.Random) -> None:
    lie = rng.choice(LIES)
    run.tally.faults[f"lie_{lie}"] += 1
    _for_a_while(run, rng, run.world.operator.faults, lie, True)


@FAULTS.weight(2)
def withholding(run: Run, user: User, rng: random.Random) -> None:
    """The operator keeps what was signed for a batch or an offboard, and denies it."""
    for lie in ("withhold_commitment", "withhold_offboard"):
        _for_a_while(run, rng, run.world.operator.faults, lie, True)
    run.world.later(rng.choice((3, 20, 100)), partial(late_publication, run, user, rng))


@FAULTS.weight(1)
def late_publication(run: Run, user: User, rng: random.Random) -> None:
    """It publishes one of those after all, unless it would then pay twice for the same coins."""
    operator, records = run.world.operator, run.world.operator.records
    kept = [
        partial(operator.publish_withheld, txid)
        for txid, batch in records.withheld.items()
        if _unspent(run, (at for intent in records.batches[batch].intents for at in intent.vtxos))
    ] + [
        partial(operator.offboards.publish_withheld, txid)
        for txid, offboard in records.offboards.items()
        if txid in records.set_aside.values() and _unspent(run, offboard.forfeits)
    ]
    if kept and operator.running:
        operator.stop()  # That ends any other session for those coins.
        operator.start()
        with contextlib.suppress(Rejected):
            rng.choice(kept)()


def _unspent(run: Run, outpoints: Iterable[Outpoint]) -> bool:
    vtxos = [run.world.operator.records.vtxos[outpoint] for outpoint in outpoints]
    return not any(vtxo.spent or vtxo.unrolled for vtxo in vtxos)


@FAULTS.weight(2)
def awkward_indexer(run: Run, user: User, rng: random.Random) -> None:
    """Short pages in no steady order, or throttling."""
    faults = run.world.operator.faults
    if rng.random() < 0.7:
        _for_a_while(run, rng, faults, "page_cap", rng.randint(1, 3))
        _for_a_while(run, rng, faults, "shuffled_pages", True)
    else:
        _for_a_while(run, rng, faults, "throttle_every", rng.randint(2, 5))


@FAULTS.weight(1)
def signer_rotation(run: Run, user: User, rng: random.Random) -> None:
    grace = rng.choice((0, 30 * HOUR, 100 * HOUR))
    run.world.operator.rotate_signer(grace and int(run.world.now) + grace)


@FAULTS.weight(1)
def old_state(run: Run, user: User, rng: random.Random) -> None:
    thief.publish_spent(run, rng)


@FAULTS.weight(1)
def new_terms(run: Run, user: User, rng: random.Random) -> None:
    run.world.operator.configure(fees=rng.choice(FEES))


@FAULTS.weight(3)
def reorg(run: Run, user: User, rng: random.Random) -> None:
    run.world.chain.reorg(rng.randint(1, 4), remine=rng.random() < 0.5)


@FAULTS.weight(1)
def eviction(run: Run, user: User, rng: random.Random) -> None:
    """The faucet never sends again, so only a deposit goes, and while nothing depends on it."""
    chain = run.world.chain
    waiting = [
        each.tx.txid
        for each in chain.mempool()
        if each.prevouts[0].script != faucet.SCRIPT or _is_loose_deposit(run, each.tx)
    ]
    if waiting:
        chain.evict(rng.choice(waiting))


def _is_loose_deposit(run: Run, tx: Tx) -> bool:
    spent = any(run.world.chain.outspend(tx.outpoint(vout)) for vout in range(len(tx.outputs)))
    return tx.outpoint(0) in run.funding and not spent and tx.txid not in run.once_mined


@FAULTS.weight(1)
def fee_spike(run: Run, user: User, rng: random.Random) -> None:
    if run.world.chain.fee_rate < 10:
        _raise_fees(run, rng.choice((10, 30)), rng.choice((60, 20 * HOUR)))


@FAULTS.weight(1)
def clock_skew(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.node.process, "skew", rng.choice((-HOUR, -30.0, 30.0, HOUR)) * 1.0)


@FAULTS.weight(1.5)
def clock_step(run: Run, user: User, rng: random.Random) -> None:
    """The host's clock is set wrong by days, for a while. Often the node starts again under it."""
    process = user.node.process
    process.skew = rng.choice((-400, -2, -0.2, 0.2, 2, 2, 400)) * DAY
    run.world.later(rng.choice((5, 200, 30 * HOUR)), partial(setattr, process, "skew", 0.0))
    if process.alive and rng.random() < 0.5:
        process.restart()


@FAULTS.weight(1.5)
def stuck_spend(run: Run, user: User, rng: random.Random) -> None:
    """Fees rise just after a payment whose change is all that is left on chain."""
    calm = run.world.chain.fee_rate
    coins = [c.outpoint for c in user.node.onchain_coins() if c.purpose == Purpose.ONCHAIN]
    if user.node.process.alive and coins and calm < 5:
        _raise_fees(run, 5, rng.choice((200, 100 * DAY)))
        pay_stranger(run, user, user.node.spend_onchain, 1_000, coins=coins, fee_rate=calm)


@FAULTS.weight(1.5)
def flipped_bit(run: Run, user: User, rng: random.Random) -> None:
    """Sometimes two in one row, and then its user puts back a copy."""
    if rng.random() < 0.8 or user.restores or not (user.node.process.mirror or user.backup):
        flip_bits(user, rng, 1)
    else:
        replace_disk(run, user, partial(flip_bits, user, rng, 2))


@FAULTS.weight(1)
def hanging_mirror(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.node.process, "mirror_hangs", True)


@FAULTS.weight(1.5)
def siege(run: Run, user: User, rng: random.Random) -> None:
    """The operator vanishes or withholds, over whatever is in flight, until a deadline is past."""
    operator, exposed = run.world.operator, promise.deadlines(run, user)
    if not exposed:
        return
    seconds = max(0, exposed[0].expiry - run.world.now) + BLOCK
    if rng.random() < 0.5:
        operator.stop()
        run.world.later(seconds, operator.start)
    else:
        for lie in ("withhold_commitment", "withhold_offboard"):
            setattr(operator.faults, lie, True)
            run.world.later(seconds, partial(setattr, operator.faults, lie, False))
    live_through(run, seconds)


@FAULTS.weight(1.5)
def operator_rate_limit(run: Run, user: User, rng: random.Random) -> None:
    _unkind(run, rng.choice((5, 40, 200)), "operator_limit", rng.choice((1, 4, 12)))


@FAULTS.weight(1.5)
def explorer_rate_limit(run: Run, user: User, rng: random.Random) -> None:
    _unkind(run, rng.choice((5, 200, 2 * HOUR)), "explorer_limit", rng.choice((1, 30, 100)))


@FAULTS.weight(1.5)
def mempool_dialect(run: Run, user: User, rng: random.Random) -> None:
    run.world.devnet.configure(dialect="mempool")


@FAULTS.weight(2)
def flaky_explorer(run: Run, user: User, rng: random.Random) -> None:
    _for_a_while(run, rng, user.weather, "flakiness", rng.choice((0.03, 0.1, 0.3)))


@FAULTS.weight(1)
def expiry_gap(run: Run, user: User, rng: random.Random) -> None:
    gap = run.profile.settings.batch_expiry - DAY
    _unkind(run, rng.choice((200, 30 * HOUR, 200 * HOUR)), "max_expiry_gap", gap)


@FAULTS.weight(1)
def age_fee(run: Run, user: User, rng: random.Random) -> None:
    run.world.operator.configure(fees=MAINNET.settings.fees)


@FAULTS.weight(1)
def scheduled_sessions(run: Run, user: User, rng: random.Random) -> None:
    schedule = SessionSchedule(rng.choice((120, 600, 2 * HOUR)), 60)
    _unkind(run, rng.choice((200, 30 * HOUR, 200 * HOUR)), "schedule", schedule)


@FAULTS.weight(1.5)
def stripped_details(run: Run, user: User, rng: random.Random) -> None:
    run.world.operator.configure(error_details=False)


@FAULTS.weight(1)
def ten_minute_blocks(run: Run, user: User, rng: random.Random) -> None:
    """Nothing is mined at once any more, until the run heals."""
    run.world.chain.auto_mine = False
    _unkind(run, rng.choice((HOUR, 30 * HOUR)), "block_seconds", 600)


for gift in (strangers.asset_coin, strangers.dying_coin, strangers.deep_coin, strangers.dust_flood):
    FAULTS.weight(1)(gift)
