import pytest

from arknode import FundsLocked, InsufficientFunds, InvalidInput, OperationFailed, Policy, Refused
from arknode.protocol.fees import FeePrograms
from arknode.sim.transport import Fault
from tests.books import DAY, assert_at_rest
from tests.probes import losing


@pytest.mark.rule("W7", "FF14")
def test_soonest_expiry_is_spent_first_and_an_expired_coin_never(world, bob):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(50_000)
    world.advance(4 * DAY)
    (soonest,) = alice.grant(2_000)
    world.advance(DAY)
    alice.grant(9_000)
    world.advance(3 * DAY)
    assert alice.send(bob.address(), 1_000).result().inputs == (soonest,)
    with pytest.raises(FundsLocked, match="50000 sat must be refreshed first"):
        alice.send(bob.address(), 20_000)


@pytest.mark.rule("FF8", "W7")
@pytest.mark.parametrize("in_round", [False, True])
def test_tiny_change_takes_another_coin_or_is_refused_up_front(alice, bob, in_round):
    alice.grant(10_000)
    with pytest.raises(Refused, match=r"would leave 100.*send everything \(10000 sat\)"):
        alice.send(bob.address(), 9_900, in_round=in_round)
    assert_at_rest(alice)
    alice.grant(10_000)
    assert alice.send(bob.address(), 9_900, in_round=in_round).result().change == 10_100


@pytest.mark.rule("W7")
def test_payments_wait_in_order_for_change_and_everything_takes_it_too(alice, bob):
    alice.grant(10_000, 10_000)
    to = bob.address()
    first = alice.send(to, 1_000)
    everything = alice.send(to, all=True)
    assert everything.movement.stage == "queued"
    assert (first.result().amount, everything.result().amount) == (-1_000, -19_000)

    alice.grant(10_000)
    queue = [alice.send(to, 4_000) for _ in range(3)]
    assert [payment.wait().status for payment in queue] == ["successful", "successful", "failed"]
    assert queue[2].movement.problem.code == "insufficient_funds"
    assert_at_rest(alice)


@pytest.mark.rule("W7", "O6")
def test_wait_for_change_has_a_deadline_and_leaves_the_key_free(world, alice, bob):
    alice.grant(10_000)
    alice.process.intercept = losing("/tx/submit", Fault.LOSE)
    stuck = alice.send(bob.address(), 1_000)
    with pytest.raises(OperationFailed, match="did not come within 120 s"):
        alice.send(bob.address(), 2_000, key="k").result()
    alice.process.intercept = None
    stuck.result()
    assert alice.send(bob.address(), 2_000, key="k").result().amount == -2_000


@pytest.mark.rule("V10")
def test_named_coins_are_reserved_all_or_none_and_locked_is_not_insufficient(alice, bob):
    free, held = alice.grant(5_000, 6_000)
    holder = alice.prepare(bob.address(), 1_000, vtxos=[held])
    with pytest.raises(FundsLocked, match=f"{held}.*{holder.id}"):
        alice.send(bob.address(), 8_000, vtxos=[free, held])
    assert alice.balance().spendable == 5_000
    with pytest.raises(FundsLocked, match="6000 sat is pending"):
        alice.send(bob.address(), 8_000)
    with pytest.raises(InsufficientFunds):
        alice.send(bob.address(), 12_000)
    with pytest.raises(InvalidInput, match="named twice"):
        alice.send(bob.address(), 8_000, vtxos=[free, free])


@pytest.mark.rule("V10")
@pytest.mark.parametrize("send_first", [True, False])
def test_send_and_refresh_of_one_coin_have_one_winner(alice, bob, send_first):
    coins = alice.grant(10_000)
    if send_first:
        winner = alice.send(bob.address(), 1_000, vtxos=coins)
        (problem,) = alice.refresh(vtxos=coins).movement.skipped.values()
    else:
        winner = alice.refresh(vtxos=coins)
        with pytest.raises(FundsLocked) as refusal:
            alice.send(bob.address(), 1_000, vtxos=coins)
        problem = refusal.value
    assert (problem.code, winner.id in problem.message) == ("funds_locked", True)
    winner.result()
    assert_at_rest(alice)


@pytest.mark.rule("W4", "FF12")
def test_in_round_fee_comes_from_change_and_never_from_a_recipient(world, alice, bob):
    world.operator.configure(fees=FeePrograms(offchain_input="100.0", offchain_output="10.0"))
    alice.grant(10_000)
    recipients = [(bob.receive("a"), 1_000), (bob.receive("b"), 2_000)]
    plan = alice.send(recipients, in_round=True, dry_run=True).movement
    assert (plan.fee, plan.change, alice.balance().spendable) == (130, 6_870, 10_000)
    with pytest.raises(InsufficientFunds, match="a fee of 110"):
        alice.send(bob.address(), 10_000, in_round=True)

    assert alice.send(recipients, in_round=True).result().amount == -3_130
    everything = alice.send(bob.address(), all=True, in_round=True).result()
    assert [paid.amount for paid in everything.payments] == [6_760]
    bob.sync()
    assert sorted((m.label, m.amount) for m in bob.history()) == [
        ("", 6_760),
        ("a", 1_000),
        ("b", 2_000),
    ]
    assert {coin.finality for coin in bob.vtxos()} == {"settled"}
    assert_at_rest(alice)


@pytest.mark.rule("W4")
@pytest.mark.parametrize("amounts", [[], [329], [1_000, 0], [21 * 10**14, 21 * 10**14]])
@pytest.mark.parametrize("in_round", [False, True])
def test_impossible_amounts_are_refused(alice, amounts, in_round):
    with pytest.raises(InvalidInput):
        alice.send([(alice.address(), amount) for amount in amounts], in_round=in_round)


def test_payment_to_our_own_address_books_both_sides(alice):
    alice.grant(10_000)
    alice.send(alice.receive("mine"), 1_000).result()
    alice.sync()
    assert sorted(m.amount for m in alice.history()) == [-1_000, 1_000, 10_000]
    assert_at_rest(alice)


def test_checkpoint_that_the_operator_could_take_at_once_is_refused(world, alice, bob):
    world.operator.configure(checkpoint_delay=512)
    alice.grant(10_000)
    with pytest.raises(Refused, match="after only 512 seconds"):
        alice.send(bob.address(), 1_000)
