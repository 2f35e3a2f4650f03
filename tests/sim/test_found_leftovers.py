"""What was left behind: a copy's unpaid addresses, expired coins, and payments in flight."""

import pytest

from arknode.protocol.address import ArkAddress
from arknode.protocol.fees import FeePrograms
from arknode.sim.transport import Fault
from tests.actors.offboard.scenes import deny
from tests.actors.three_leaves.scenes import DELEGATE, name_delegate
from tests.books import DAY, assert_at_rest, outside_address
from tests.sim.test_found_locks import live, publish


@pytest.mark.parametrize("since", ["rotation", "delegate", "delegate rotation"])
def test_a_copy_watches_unpaid_addresses_of_each_epoch_and_delegate(world, alice, bob, since):
    bob.grant(50_000)
    alice.backup(world.directory / "copy", spare_addresses=4)
    if "delegate" in since:
        name_delegate(alice)
    unpaid = [alice.receive()]
    if "rotation" in since:
        alice.rotate()
    bob.send(alice.receive(), 10_000).result()
    unpaid.append(alice.receive())
    alice.close()

    node = world.wallet("copy")
    node.sync()
    if "delegate" in since:
        node.restore(delegates=[DELEGATE.hex()])
    for address in unpaid:
        bob.send(address, 1_000).result()
    node.sync()
    assert node.balance().spendable == 12_000


def test_a_scan_that_learns_nothing_sets_no_more_addresses_aside(world, alice):
    for name in ("once", "twice"):
        alice.backup(world.directory / name, spare_addresses=4)
    once, twice = world.wallet("once"), world.wallet("twice")
    once.sync()
    twice.sync()
    twice.restore()
    assert once.receive() == twice.receive()


@pytest.mark.parametrize(
    ("kind", "left", "status"),
    [
        ("refresh", 330, "failed"),
        ("refresh", 3_000, "failed"),
        ("leave", 330, "failed"),
        ("leave", 3_000, "pending"),  # Its commitment could yet pay out of that coin.
    ],
)
def test_a_round_does_not_wait_for_a_coin_that_costs_too_much_to_reclaim(
    world, alice, kind, left, status
):
    (gone,), _ = alice.grant(50_000), alice.grant(left)
    world.operator.faults.withhold_commitment = True
    start = alice.refresh if kind == "refresh" else alice.leave
    operation = start(*([outside_address()] if kind == "leave" else []), all=True)
    assert world.run_until(lambda: world.operator.withheld)
    world.operator.stop()
    world.operator.faults.clear()
    world.operator.configure(fees=FeePrograms("2900.0"))
    publish(world, alice, gone)
    live(world, alice, 9)
    assert (operation.status, operation.movement.problem.code) == (status, "inputs_gone")
    assert alice.balance().recoverable == left


def test_an_offboard_does_not_wait_for_expired_dust(world, alice):
    (gone,), _ = alice.grant(50_000), alice.grant(330)
    offboard = deny(alice)
    world.operator.stop()
    world.operator.configure(fees=FeePrograms("2900.0"))
    publish(world, alice, gone)
    live(world, alice, 9)
    assert (offboard.status, offboard.movement.problem.code) == ("failed", "inputs_gone")
    assert alice.balance().recoverable == 330
    assert_at_rest(alice)


@pytest.mark.parametrize("in_round", [False, True])
def test_an_own_invoice_that_was_paid_just_before_an_absence_is_not_late(world, alice, in_round):
    alice.grant(50_000)
    invoice = alice.invoices.create(10_000, expires=3_600)
    payment = alice.send(invoice.address, 10_000, in_round=in_round)
    records, script = world.operator.records, ArkAddress.decode(invoice.address).script
    while not records.vtxos_of(script):
        assert alice.process.work() or world.step() or world.tick()
    assert payment.status == "pending"
    alice.process.kill()
    world.advance(DAY)
    alice.process.start()
    payment.result()
    world.run(60)
    assert alice.invoices.get(invoice.id).status == "paid"


def test_withheld_commitments_cost_few_requests_and_the_oldest_is_still_found(world, alice):
    alice.grant(50_000)
    world.operator.faults.withhold_commitment = True
    refresh = alice.refresh(all=True)
    assert world.run_until(lambda: len(world.operator.withheld) >= 16, DAY)
    oldest, asked = world.operator.withheld[0].txid, set()

    def hide_the_operator(seen):
        asked.update(each.txid for each in world.operator.withheld if each.txid in seen.path)
        return Fault.LOSE if seen.path.startswith("/v1/") else None

    alice.process.intercept = hide_the_operator
    world.run(300)
    asked.clear()
    world.chain.mine()
    world.run(600)
    assert 0 < len(asked) <= 8 + 3
    world.operator.publish_withheld(oldest)
    for _ in range(3):
        world.chain.mine()
        world.run(120)
    assert (refresh.status, refresh.txid) == ("successful", oldest)
