"""A coin whose script names a delegate does all that any other does."""

import pytest

from arknode import Policy
from arknode.devnet.chain import BlockRefused
from arknode.storage.delegate_keys import delegate_keys
from tests.actors.exit.scenes import FEE_COIN, cheat, finish, mine, publish, strand
from tests.actors.lightning import scenes as swaps
from tests.actors.three_leaves.scenes import DELEGATE, OTHER, coins_of, delegates_of, name_delegate
from tests.books import assert_at_rest, assert_audited, outside_address, paid_onchain


@pytest.mark.rule("D1")
def test_new_scripts_name_the_delegate_and_earlier_ones_stay_watched(alice, bob):
    boarding, onchain = alice.address(boarding=True), alice.address(onchain=True)
    given = [alice.address(), name_delegate(alice, OTHER), name_delegate(alice)]
    assert len(set(given)) == 3
    assert (alice.address(boarding=True), alice.address(onchain=True)) == (boarding, onchain)
    alice.process.restart()
    assert alice.address() == given[-1]

    bob.grant(100_000)
    for address in given:
        bob.send(address, 10_000).result()
    alice.sync()
    assert sorted(delegates_of(alice)) == sorted([b"", OTHER, DELEGATE])
    with alice.process.store.read() as view:
        assert set(delegate_keys(view)) == {OTHER, DELEGATE}

    alice.send(bob.address(), 25_000).result()
    assert delegates_of(alice) == [DELEGATE]
    alice.refresh().result()
    assert (delegates_of(alice), alice.balance().spendable) == ([DELEGATE], 5_000)
    assert_at_rest(alice)
    assert_audited(alice)


def test_a_deposit_is_boarded_into_three_leaves(owner):
    owner.deposit(50_000)
    owner.board().result()
    assert (delegates_of(owner), owner.balance().spendable) == ([DELEGATE], 50_000)


@pytest.mark.parametrize("way", ["leave", "offboard"])
def test_it_is_paid_out_on_chain(world, owner, way):
    owner.grant(50_000)
    done = getattr(owner, way)(outside_address(), all=True).result()
    assert paid_onchain(world, outside_address()) == 50_000 - done.fee
    assert_at_rest(owner)


def test_it_exits_and_the_quote_counts_its_longer_control_block(world, owner, bob):
    bob.grant(50_000)
    strand(world, owner, 50_000)
    three, two = (node.exit_quote(all=True, fee_rate=10).sweep_fee for node in (owner, bob))
    assert three == two + 10 * 32 // 4
    leaving = owner.exit(all=True)
    finish(world, owner)
    assert owner.balance().onchain == 50_000 + FEE_COIN - leaving.result().fee


def test_a_payer_who_publishes_its_old_coin_takes_nothing(world, owner, bob):
    name_delegate(bob, OTHER)
    state, theft = cheat(world, bob, owner)
    owner.deposit(FEE_COIN, onchain=True)
    publish(world, state)
    world.run(60)
    finish(world, owner)
    with pytest.raises(BlockRefused, match=r"missing|spent"):
        world.chain.mine_block([theft])
    assert owner.balance().onchain == 100_000 + FEE_COIN - owner.history(kind="exit")[0].fee


def test_the_operator_finds_no_intent_too_heavy(world, owner):
    """The two-leaf weight would put all forty in one."""
    world.operator.configure(max_tx_weight=18_800)
    owner.sync()
    before = owner.grant(*[1_000] * 40)
    owner.refresh(all=True).result()
    assert not {coin.outpoint for coin in coins_of(owner)} & set(before)
    assert owner.balance().spendable == 40_000
    assert owner.process.transports[0].requests["/v1/batch/registerIntent"] == 2


def test_a_rotation_forwards_it_under_the_same_delegate(world):
    node = world.wallet("rotating", policy=Policy(forwarding_blocks=2))
    name_delegate(node)
    node.grant(50_000)
    node.rotate()
    for _ in range(40):
        mine(world, node)
    assert [(coin.lock.key.epoch, coin.lock.delegate) for coin in coins_of(node)] == [(1, DELEGATE)]


def test_invoices_and_fresh_addresses_go_on_in_order_across_a_change_of_delegate(alice, bob):
    before = alice.invoices.create(5_000)
    name_delegate(alice)
    after = alice.invoices.create(7_000)
    assert [each.index for each in alice.addresses(kind="ark") if each.index] == [1, 2]
    bob.grant(50_000)
    for invoice in (before, after):
        bob.pay(invoice.uri).result()
    alice.sync()
    assert [alice.invoices.get(each.id).status for each in (before, after)] == ["paid", "paid"]
    assert sorted(delegates_of(alice)) == [b"", DELEGATE]


def test_lightning_claims_and_refunds_come_home_to_three_leaves(world, owner):
    swaps.use(world, owner)
    world.lightning.pay(owner.lightning.invoice(swaps.ASKED).invoice)
    world.run(30)
    assert delegates_of(owner) == [DELEGATE]
    payment, swap = swaps.stuck(world, owner, 5_000)
    swaps.pass_refund_time(world, swap)
    world.run(60)
    assert payment.movement.problem.code == "swap_refunded"
    swaps.assert_sound(owner, swaps.ARRIVES)
    assert set(delegates_of(owner)) == {DELEGATE}
