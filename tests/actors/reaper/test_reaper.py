from dataclasses import replace

import pytest

from arknode.actors.books import ledger
from arknode.actors.onchain import effects
from arknode.actors.reaper import actor as reaper
from arknode.actors.runtime.actor import DurableActor
from arknode.engine.wiring import Extensions
from arknode.messages.actions import Abandon, Action, Kind, Stage
from arknode.messages.onchain import ONCHAIN, Sign
from arknode.messages.reaper import REAPER, Reap, Scan
from arknode.storage.onchain import SPENDS
from tests.actors.onchain.scenes import PAYEE, fund, mine, timers
from tests.books import assert_at_rest, crash_at_every_commit, paid_onchain
from tests.scenes import still_world  # noqa: F401

pytestmark = pytest.mark.rule("G3", "G4")
HOUR = 3_600


class Idler(DurableActor):
    """Stores the actions that it is given, and never moves them on."""

    kind = "idler"

    def __init__(self):
        super().__init__()
        self.abandoned = []

    def receive(self, turn, message):
        if isinstance(message, Action):
            ledger.record(turn, replace(message, owner=self.kind))
        elif isinstance(message, Abandon):
            self.abandoned.append(message.action)
            if message.action == "poison":
                raise RuntimeError("this owner is broken")


@pytest.fixture
def idler():
    return Idler()


@pytest.fixture
def node(world, idler):
    return world.wallet("alice", extensions=Extensions([idler]), batch_size=1)


def leave(node, id, **fields):
    node.process.ask("idler", Action(id, Kind.SEND, int(node.process.world.now), **fields))


def statuses(node):
    return {movement.id: movement.status for movement in node.history()}


def stall_signer(node):
    """Start a spend, and return it with the signer's work, which is yet to be run."""
    operation = node.spend_onchain(PAYEE, 10_000, fee_rate=1, key="k")
    return operation, node.process.effects.pop()


def test_only_the_abandoned_are_taken_and_the_timer_goes_with_them(world, node, idler):
    leave(node, "parked", parked="the user")
    leave(node, "prepared", stage=Stage.PREPARED, parked="the user")
    leave(node, "submitted", stage=Stage.SUBMITTED)
    leave(node, "committed", stage=Stage.COMMITTED)
    assert timers(node, REAPER) == []
    leave(node, "locked")
    leave(node, "staged", stage=Stage.PREPARED)
    world.advance(HOUR - 100)
    assert (set(statuses(node).values()), timers(node, REAPER)) == ({"pending"}, ["scan"])
    world.run(160)
    ended = {id: status for id, status in statuses(node).items() if status != "pending"}
    assert ended == {"locked": "failed", "staged": "cancelled"}
    assert (idler.abandoned, timers(node, REAPER)) == (["locked", "staged"], [])


def test_hour_counts_from_when_the_parked_marker_is_cleared(world, node):
    leave(node, "slow", parked="the user")
    world.advance(2 * HOUR)
    node.process.ask("idler", Action("slow", Kind.SEND, 0))
    world.run(130)
    assert statuses(node) == {"slow": "pending"}
    world.advance(HOUR)
    assert statuses(node) == {"slow": "failed"}


def test_batch_is_bounded_and_a_broken_owner_stops_no_other(world, node, monkeypatch):
    world.expect_dead_letters("reaper")
    monkeypatch.setattr(reaper, "BATCH", 3)
    for id in ("poison", "q", "r", "s"):
        leave(node, id)
    world.advance(HOUR)
    assert statuses(node) == {"poison": "pending", "q": "failed", "r": "failed", "s": "pending"}
    world.run(61)
    assert statuses(node)["s"] == "failed"


def test_reaped_spend_frees_its_coins_and_its_key_pays_once(world, node):
    fund(node, 50_000)
    operation, late_signer = stall_signer(node)
    world.advance(HOUR)
    assert (operation.movement.problem.code, node.balance().onchain) == ("abandoned", 50_000)
    late_signer()
    world.settle()
    assert world.chain.mempool() == []
    for _ in range(2):
        node.spend_onchain(PAYEE, 10_000, fee_rate=1, key="k").wait()
    mine(node)
    assert paid_onchain(world, PAYEE) == 10_000
    assert_at_rest(node)


def test_action_signed_between_the_scan_and_the_delete_is_spared(world, node, monkeypatch):
    fund(node, 50_000)
    operation, _ = stall_signer(node)
    with node.process.store.read() as view:
        spend = SPENDS.need(view, operation.id)
    signed = effects.handlers(node.process.env)[Sign](Sign(spend), None)
    met, receive = [], reaper.Reaper.receive

    def interleaved(self, turn, message):
        met.append((type(message), ledger.get(turn.txn, operation.id).stage))
        if isinstance(message, Scan):  # The signature is queued just ahead of what the scan finds.
            turn.tell(ONCHAIN, signed)
        receive(self, turn, message)

    monkeypatch.setattr(reaper.Reaper, "receive", interleaved)
    world.advance(HOUR)
    assert met == [(Scan, Stage.LOCKED), (Reap, Stage.COMMITTED)]
    world.advance(HOUR)
    node.process.ask(REAPER, Reap(operation.id))  # However late it comes.
    mine(node)
    assert operation.status == "successful"


def test_time_spent_stopped_is_no_abandonment(world, node):
    fund(node, 50_000)
    operation, _ = stall_signer(node)
    node.process.kill()
    world.clock.advance(2 * HOUR)
    node.process.start()
    assert operation.wait().waiting_for == "the transaction to confirm"


def test_prepared_payment_is_parked(alice, bob, world):
    world.chain.auto_mine = True
    alice.grant(50_000)
    operation = alice.prepare(bob.address(), 10_000)
    world.advance(2 * HOUR)
    assert alice.commit(operation).result(60).status == "successful"


@pytest.mark.rule("G2")
def test_restart_after_every_commit_of_a_reap(world, node):
    ids = []

    def scene():
        ids.append(f"action{len(ids)}")
        leave(node, ids[-1])
        world.clock.advance(HOUR)
        return node

    def check(node, _):
        failures = [event.operation for event in node.events() if event.kind == "failed"]
        assert (failures, timers(node, REAPER)) == (ids, [])

    def flow(node):
        world.run_until(lambda: statuses(node)[ids[-1]] == "failed", 70)

    assert crash_at_every_commit(scene, flow, check) >= 4
