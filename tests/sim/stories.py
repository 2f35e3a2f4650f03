"""Schedules written by hand, with some steps that leave nothing to chance."""

from functools import partial

from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import Tx
from arknode.sim.ending import follow_chain
from arknode.sim.faults import FAULTS
from arknode.sim.plays import fresh_address, pay_stranger, place
from arknode.sim.run import DAY, HOUR
from arknode.sim.schedule import Ending, Schedule, Step
from arknode.sim.strangers import give
from arknode.sim.transport import Fault
from arknode.sim.workload import WORKLOAD


def lie(name):
    return lambda run, user, rng: setattr(run.world.operator.faults, name, True)


def spend_in_a_spike(run, user, rng):
    chain = run.world.chain
    chain.fee_rate = 30
    pay_stranger(run, user, user.node.spend_onchain, 10_000, broadcast="never", max_fee=9_000)
    chain.fee_rate = 1


def order_to_self_that_is_never_sent(run, user, rng):
    address, script = fresh_address(run, user)
    place(run, user, lambda key: user.node.prepare(address, 7_777, key=key), {script: 7_777})


def publish_own_coins(run, user, rng):
    run.world.chain.mine_block([Tx.from_hex(each.hex) for each in user.node.export_exit()])


def exit_and_be_paid_too(run, user, rng):
    world = run.world
    kept = world.operator.withheld[0].txid
    world.operator.stop()
    world.chain.auto_mine = True
    user.node.exit(all=True)
    for _ in range(2):
        follow_chain(run)
        world.advance(26 * HOUR)
    world.operator.start()
    world.operator.publish_withheld(kept)


def return_that_is_still_boarding(run, user, rng):
    deposit = user.node.deposit(40_000)
    run.world.operator.faults.withhold_commitment = True
    pay_stranger(run, user, partial(user.node.return_deposit, deposit))
    assert run.world.run_until(lambda: run.world.operator.withheld)


def offboard_that_is_turned_down_after_signing(run, user, rng):
    world, process = run.world, user.node.process
    world.operator.configure(offboard=True)
    user.node.sync()
    tap = process.intercept  # The judge listens here.
    process.intercept = lambda seen: tap(seen) or (Fault.LOSE if "/finish" in seen.path else None)
    pay_stranger(run, user, partial(user.node.offboard, all=True))
    assert world.run_until(lambda: user.node.pending()[0].stage == "committed")
    world.run(1)
    world.chain.fee_rate = 2
    world.operator.stop()
    world.advance(HOUR)
    world.operator.start()
    process.intercept = tap
    assert world.run_until(lambda: not user.node.pending())
    assert user.node.history(kind="offboard")[0].problem.code == "offboard_fee_rate_stale"


def refresh_in_a_batch_that_pays_too_little(run, user, rng):
    chain = run.world.chain
    chain.auto_mine = False
    user.node.refresh(all=True)
    assert run.world.run_until(chain.mempool)
    chain.fee_rate = 3


def oversleep(run, user, rng):
    """The operator is gone before the coins expire, so it sweeps nothing."""
    user.node.process.kill()
    run.world.operator.stop()
    run.world.advance(8 * DAY)


MIRRORED = 2
"""A seed whose first wallet has a mirror that its payments wait for."""

STEADY = {
    "dying_dust": lambda run, user, rng: give(run, user, [330], lifetime=6_144, left=400),
    "fast_clock": lambda run, user, rng: setattr(user.node.process, "skew", 2 * DAY),
    "right_clock": lambda run, user, rng: setattr(user.node.process, "skew", 0),
    "spend_the_reserve": lambda run, user, rng: pay_stranger(
        run, user, user.node.spend_onchain, all=True, use_reserve=True
    ),
    "underpaid_batch": refresh_in_a_batch_that_pays_too_little,
    "oversleep": oversleep,
    "stale_offboard": offboard_that_is_turned_down_after_signing,
    "stuck_return": return_that_is_still_boarding,
    "wait": lambda run, user, rng: run.world.run(5),
    "restart": lambda run, user, rng: user.node.process.restart(),
    "withhold": lie("withhold_commitment"),
    "spoil_tree": lie("bad_tree_signature"),
    "charge": lambda run, *_: run.world.operator.configure(fees=FeePrograms("100.0")),
    "charge_nothing": lambda run, *_: run.world.operator.configure(fees=FeePrograms()),
    "refresh_all": lambda run, user, rng: user.node.refresh(all=True),
    "refresh_carriers": lambda run, user, rng: user.node.refresh(
        [coin.outpoint for coin in user.node.vtxos() if coin.assets]
    ),
    "pay_other": lambda run, user, rng: user.node.send(run.users[1].node.receive(), 15_000),
    "pay_self": lambda run, user, rng: user.node.send(user.node.receive(), 15_000),
    "stop_mining": lambda run, *_: setattr(run.world.chain, "auto_mine", False),
    "mine": lambda run, *_: run.world.chain.mine(6),
    "unmine": lambda run, *_: run.world.chain.reorg(1, remine=False),
    "spend_in_a_spike": spend_in_a_spike,
    "unsent_order": order_to_self_that_is_never_sent,
    "exit_and_be_paid_too": exit_and_be_paid_too,
    "publish_own_coins": publish_own_coins,
}


def story(text, ending=Ending.SETTLE, seed=1):
    assert set(text.split()) <= {*FAULTS, *WORKLOAD}
    wallets = 2 if "pay_other" in text else 1
    return Schedule(seed, wallets, tuple(Step(kind, 0, 0) for kind in text.split()), ending)
