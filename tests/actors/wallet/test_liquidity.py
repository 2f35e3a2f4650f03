"""A busy wallet goes on paying with ten-minute blocks, and a quiet one stays in one piece."""

import pytest

from arknode import Policy
from arknode.sim.world import World
from tests.books import DAY, assert_at_rest, assert_audited, crash_at_every_commit, retried

pytestmark = pytest.mark.rule("W7")
DEPOSIT, HOUR = 40_000_000, 3_600
EAGER = Policy(busy_payments=2)


def exchange(world, policy=None):
    """A wallet with one deposit, and the address of a customer whose node is off."""
    node, customer = world.wallet("exchange", policy=policy), world.wallet("customer")
    address = customer.address()
    customer.close()
    node.deposit(DEPOSIT)
    node.board().result(timeout=HOUR)
    return node, address


def withdraw(world, node, address, count, apart):
    for number in range(count):
        node.send(address, 10_000 + 997 * (number % 20)).result(timeout=30)
        world.run(apart)


def test_payments_in_a_row_never_wait_for_a_block(tmp_path):
    with World(tmp_path, auto_mine=False, block_seconds=600) as world:
        node, address = exchange(world)
        withdraw(world, node, address, 90, apart=4)

        assert node.history(kind="refresh") == []
        assert max(coin.depth for coin in node.vtxos()) < 80
        assert len(node.vtxos()) < 16
        assert_at_rest(node)
        assert_audited(node)


def test_payments_flow_through_the_refresh_and_large_coins_pay_no_fee_for_youth(tmp_path):
    with World(tmp_path, like="mainnet", batch_expiry=512 * 506, max_expiry_gap=512 * 337) as world:
        node, address = exchange(world, Policy(busy_payments=1))  # Still busy two days later.
        withdraw(world, node, address, 4, apart=4)
        expiry = node.vtxos()[0].expires_at
        world.advance(expiry - 24 * HOUR - 10 - world.now)
        world.run(20)  # Every coin falls due.
        withdraw(world, node, address, 16, apart=150)

        assert min(coin.expires_at for coin in node.vtxos()) > expiry
        assert 0 < sum(refresh.fee for refresh in node.history(kind="refresh")) < 4_000
        assert node.history(status="failed") == []


def test_payments_run_side_by_side_once_demand_has_shown(world):
    node, address = exchange(world, EAGER)
    withdraw(world, node, address, 3, apart=0)

    payments = [node.send(address, 10_000) for _ in range(6)]

    assert all(payment.movement.stage != "queued" for payment in payments)
    assert [payment.result().amount for payment in payments] == [-10_000] * 6
    assert_at_rest(node)


@pytest.mark.parametrize(
    ("policy", "count", "apart"),
    [(Policy(), 16, 0), (Policy(busy_payments=3), 5, DAY), (Policy(busy_payments=0), 18, 0)],
)
def test_wallet_that_pays_little_stays_one_coin(world, policy, count, apart):
    node, address = exchange(world, policy)
    for _ in range(count):
        node.send(address, 10_000).result()
        world.advance(apart)
    assert len(node.vtxos()) == 1


@pytest.mark.parametrize("in_round", [False, True])
def test_preview_shows_the_cut_and_is_no_demand(world, in_round):
    node, address = exchange(world, EAGER)
    for _ in range(4):
        assert node.send(address, 10_000, dry_run=True).movement.change_outlook.coins == 1
    withdraw(world, node, address, 3, apart=0)
    node.send(node.address(), all=True).result()
    preview = node.send(address, 10_000, in_round=in_round, dry_run=True).movement

    paid = node.send(address, 10_000, in_round=in_round).result()

    assert paid.change == preview.change == node.balance().spendable
    assert len(node.vtxos()) > 1
    assert in_round or preview.change_outlook.coins == len(node.vtxos())


def test_cut_change_survives_a_restart_at_every_commit(world):
    node, address = (
        world.wallet("exchange", policy=EAGER, batch_size=1),
        world.wallet("b").address(),
    )
    node.grant(300_000)
    for _ in range(2):
        node.send(address, 1_000).result()
    keys = iter(range(1_000))

    def scene():
        node.refresh(all=True, merge=True).result()
        return node

    def pay(node):
        key = f"withdrawal-{next(keys)}"
        return retried(lambda: node.send(address, 1_000, key=key)).result()

    def check(node, paid):
        assert len(node.vtxos()) == paid.change_outlook.coins > 1
        assert_at_rest(node)

    assert crash_at_every_commit(scene, pay, check) > 2
