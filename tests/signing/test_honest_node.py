"""A watch-only node does everything through its signer, and waits while that is away."""

import pytest

from arknode.messages.errors import OperationFailed
from arknode.messages.round import SendForfeits
from arknode.storage.runtime import OUTBOX
from tests.actors.channels import scenes as channels
from tests.actors.exit.scenes import finish as finish_exit


def used(cold):
    return cold.home.ledger.usage()


def alerts(node):
    return {alert.code: alert for alert in node.health().alerts}


def finish(world, operation, seconds=900):
    assert world.run_until(lambda: operation.movement.status != "pending", seconds)
    assert operation.movement.status == "successful", operation.movement.problem
    return operation.movement


def test_moves_to_its_own_keys_are_signed_with_no_payment_allowed(world, cold, hot):
    cold.set_limits()
    hot.deposit(80_000)
    hot.deposit(30_000, onchain=True)
    finish(world, hot.board())
    hot.rotate()
    finish(world, hot.refresh(all=True))
    exit = hot.exit(all=True)
    world.run(5)
    first_day = used(cold).fees
    finish_exit(world, hot)
    assert exit.movement.status == "successful"
    assert (used(cold).paid, first_day + used(cold).fees) == (0, 110_000 - hot.balance().total)


@pytest.mark.parametrize("route", ["send", "send_onchain", "leave", "offboard", "spend_onchain"])
def test_each_route_is_charged_what_it_pays(world, cold, hot, bob, route):
    coin, _ = hot.grant(9_000, 40_000)
    hot.deposit(30_000, onchain=True)
    address = bob.address(onchain=route != "send")
    if route in ("leave", "offboard"):
        finish(world, getattr(hot, route)(address, vtxos=[coin]))
    else:
        finish(world, getattr(hot, route)(address, 7_000))
    world.advance(600)
    bob.sync()
    assert used(cold).paid == bob.balance().total > 0
    assert used(cold).paid + used(cold).fees == 79_000 - hot.balance().total


@pytest.mark.parametrize("route", ["send", "send_onchain", "leave", "spend_onchain"])
def test_a_payment_over_the_cap_waits_for_approval_or_fails_on_denial(world, cold, hot, bob, route):
    hot.grant(30_000, 30_000)
    hot.deposit(60_000, onchain=True)
    address = bob.address(onchain=route != "send")

    def pay():
        if route == "leave":
            return hot.leave(address, vtxos=[hot.vtxos()[0].outpoint])
        return getattr(hot, route)(address, 20_000)

    denied = pay()
    world.run(20)
    cold.decide(cold.held()[0].id, approved=False)
    world.run(70)
    with pytest.raises(OperationFailed, match="denied"):
        denied.result()
    approved = pay()
    world.run(20)
    (held,) = cold.held()
    assert [paid.address for paid in held.payments] == [address]
    assert approved.movement.waiting_for == "approval at the signer"
    assert held.id in alerts(hot)["awaiting_approval"].message
    cold.decide(held.id)
    cold.restart()
    finish(world, approved)
    assert used(cold).paid == 0 and not cold.home.ledger.held()


def test_the_days_cap_and_the_list_hold_across_restarts(world, cold, hot, bob):
    hot.grant(90_000)
    cold.set_limits(max_payment=10_000, max_per_day=15_000, destinations=[bob.address()])
    finish(world, hot.send(bob.address(), 10_000))
    cold.restart()
    late, stranger = hot.send(bob.address(), 10_000), hot.send(bob.address(new=True), 1_000)
    world.run(10)
    assert "max_per_day" in late.movement.problem.message
    hot.cancel(late)
    world.run(10)
    assert "destinations" in stranger.movement.problem.message
    hot.cancel(stranger)
    world.advance(86_400)
    finish(world, hot.send(bob.address(), 10_000))


def test_a_bump_is_charged_only_its_added_fee(world, cold, hot, bob):
    hot.deposit(30_000, onchain=True)
    spend = hot.spend_onchain(bob.address(onchain=True), 10_000, fee_rate=2, broadcast="later")
    world.settle()
    hot.bump(spend, fee_rate=10)
    world.settle()
    assert (used(cold).paid, used(cold).fees) == (10_000, spend.movement.fee)
    assert spend.movement.fee > 1_000


def test_work_waits_out_hours_without_the_signer_and_health_says_so(world, cold, hot, bob):
    first, second, third, _ = hot.grant(9_000, 9_000, 9_000, 40_000)
    hot.deposit(30_000, onchain=True)
    hot.deposit(30_000, onchain=True)
    cold.kill()
    work = [
        hot.refresh([first]),
        hot.offboard(bob.address(onchain=True), vtxos=[second]),
        hot.exit([third]),
        hot.send(bob.address(), 5_000),
        hot.spend_onchain(bob.address(onchain=True), 5_000),
    ]
    world.run(40)
    for _ in range(3):
        world.advance(3600)
        world.run(5)
    hot.process.restart()
    world.run(70)
    for operation in work:
        assert operation.movement.waiting_for == "the signer", operation.movement.problem
    assert alerts(hot)["signer_unreachable"].level == "critical"
    cold.start()
    world.run(200)
    for _ in range(30):
        world.advance(3600)
        if not hot.pending():
            break
    assert [op.movement.status for op in work] == ["successful"] * len(work)
    assert "signer_unreachable" not in alerts(hot)


@pytest.mark.parametrize("answers", range(1, 10, 2))
def test_a_signer_that_dies_after_any_answer_charges_once(world, cold, hot, bob, answers):
    hot.grant(50_000)
    left = iter(range(answers - 1, -1_000, -1))
    cold.after_answer = lambda: next(left) or cold.restart()
    finish(world, hot.send(bob.address(), 10_000))
    finish(world, hot.refresh(all=True), 3600)
    assert next(left) < 0 and used(cold).paid == 10_000
    assert used(cold).fees == 40_000 - hot.balance().total


def test_a_batch_is_not_joined_while_the_signer_is_away(world, cold, hot):
    hot.grant(50_000)
    refresh = hot.refresh(all=True)
    world.run_until(lambda: any("registerIntent" in p for p in hot.process.transports[0].requests))
    cold.kill()
    world.run(300)
    assert not any(path.endswith("/ack") for path in hot.process.transports[0].requests)
    cold.start()
    finish(world, refresh)
    assert any(path.endswith("/ack") for path in hot.process.transports[0].requests)


def test_forfeits_wait_for_the_signer_without_spinning_on_the_mirror(world, cold, tmp_path):
    options = {"mirror": tmp_path / "mirror", "mirror_wait": True}
    hot = world.wallet("hot", watch=cold.descriptor, signer=cold.connect(), **options)
    hot.grant(50_000)
    refresh = hot.refresh(all=True)
    world.run_until(lambda: any(isinstance(j.effect, SendForfeits) for j in jobs(hot)))
    cold.kill()
    before = hot.process.commits
    world.run_until(lambda: hot.process.commits > before + 30, 3)
    assert hot.process.commits < before + 30
    cold.start()
    finish(world, refresh)


def jobs(node):
    with node.process.store.read() as view:
        return list(OUTBOX.values(view))


def test_new_operator_terms_wait_until_the_signer_pins_them(world, cold, hot):
    hot.grant(50_000)
    world.operator.rotate_signer(int(world.now) + 10**7)
    hot.sync()
    world.run(60)
    (forward,) = hot.pending()
    assert "signer pin" in alerts(hot)["signer_outdated"].message and not cold.held()
    cold.pin(hot.process.env.operator.terms())
    finish(world, hot.operation(forward.id))


def test_an_export_is_sealed_only_with_approval_or_by_the_setting(world, cold, hot):
    hot.grant(5_000)
    with pytest.raises(Exception, match="signer approve") as caught:
        hot.export_vtxos()
    assert caught.value.code == "awaiting_approval"
    cold.decide(cold.held()[0].id)
    assert hot.export_vtxos()
    cold.set_limits(seal_exports=True)
    hot.grant(6_000)
    assert hot.export_vtxos()


def test_a_channel_is_charged_for_its_funding_and_the_peers_share(world, cold, hot, bob):
    cold.set_limits(max_payment=50_000, max_per_day=90_000)
    id = channels.opened(hot, bob, to_peer=20_000)
    channels.close(bob, hot, id, channels.split(hot, bob, 20_000))
    world.run(5)
    assert hot.balance().total == 60_000 and used(cold).paid == 50_000 + 20_000 + 20_000
