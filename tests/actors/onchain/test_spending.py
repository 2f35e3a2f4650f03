import pytest

from arknode import FeeTooHigh, FundsLocked, InsufficientFunds, InvalidInput, KeyConflict, Refused
from arknode.messages.coins import Purpose
from arknode.protocol.tx import Tx
from tests.actors.onchain.scenes import PAYEE, fund, in_mempool, mine, phase, timers
from tests.books import assert_at_rest, outside_address, paid_onchain


@pytest.mark.rule("G1", "G5", "G12", "FF16")
def test_change_is_promoted_only_on_acceptance_and_booked_once(world, alice):
    fund(alice, 100_000, 30_000)
    operation = alice.spend_onchain(PAYEE, 40_000, fee_rate=2, label="rent")
    fee, seen = operation.fee, set()

    def look():
        balance = alice.balance()
        seen.add((in_mempool(world, operation.txid), balance.pending, balance.onchain))
        return bool(operation.movement.waiting_for)

    world.run_until(look)
    change = 60_000 - fee
    assert seen == {(False, 100_000, 30_000), (True, 100_000, 30_000), (True, 0, 30_000 + change)}
    assert fee == 2 * Tx.parse(operation.movement.raw_tx).vsize
    assert (operation.status, timers(alice)) == ("pending", ["proof"])
    mine(alice)
    movement = operation.result(0)
    assert (movement.amount, movement.change, movement.label) == (-40_000 - fee, change, "rent")
    mine(alice, 6)
    assert (phase(alice, operation), timers(alice)) == (None, [])
    assert [event.kind for event in alice.events()].count("spent_onchain") == 1
    assert len(alice.history()) == 3
    assert paid_onchain(world, PAYEE) == 40_000
    assert_at_rest(alice)


@pytest.mark.rule("G1", "G10")
def test_bad_request_is_refused_before_anything_is_locked(world, alice):
    (coin,) = fund(alice, 50_000)
    before = alice.balance(), alice.history()
    missing = f"{'11' * 32}:0"
    for error, code, amount, options in [
        (InsufficientFunds, "insufficient_funds", 50_000, {}),
        (InsufficientFunds, "insufficient_funds", 50_000, {"coins": [coin]}),
        (Refused, "dust", 100, {}),
        (Refused, "not_found", 1_000, {"coins": [coin, missing]}),
        (InvalidInput, "duplicate_input", 1_000, {"coins": [coin, coin]}),
        (FeeTooHigh, "fee_too_high", 1_000, {"max_fee": 10}),
        (FeeTooHigh, "fee_too_high", 1_000, {"fee_rate": 501}),
        (InvalidInput, "invalid_input", 1_000, {"fee_rate": float("nan")}),
        (InvalidInput, "invalid_fee_rate", 1_000, {"fee_rate": 0}),
        (InvalidInput, "invalid_input", 1_000, {"broadcast": "soon"}),
        (InvalidInput, "invalid_amount", 1_000, {"all": True}),
        (InvalidInput, "invalid_amount", None, {}),
    ]:
        with pytest.raises(error) as caught:
            alice.spend_onchain(PAYEE, amount, **options)
        assert caught.value.code == code
    for address in (alice.address(), "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4"):
        with pytest.raises(InvalidInput):
            alice.spend_onchain(address, 1_000)
    preview = alice.spend_onchain(PAYEE, 1_000, dry_run=True)
    assert (preview.id, alice.balance(), alice.history()) == ("", *before)
    assert alice.spend_onchain(PAYEE, 1_000).fee == preview.fee > 0


def test_wild_estimate_meets_the_fee_cap_but_a_named_rate_does_not(world, alice):
    fund(alice, 90_000)
    world.chain.fee_rate = 100
    with pytest.raises(FeeTooHigh):
        alice.spend_onchain(PAYEE, 10_000)
    assert alice.spend_onchain(PAYEE, 10_000, fee_rate=100).fee > 10_000


@pytest.mark.rule("FF7")
def test_repeat_under_a_key_pays_nothing_whatever_the_fees_have_become(world, alice):
    fund(alice, 50_000, 50_000)
    first = alice.spend_onchain(PAYEE, 10_000, key="k")
    world.chain.fee_rate = 3
    alice.process.restart()
    assert alice.spend_onchain(PAYEE, 10_000, key="k").id == first.id
    with pytest.raises(KeyConflict):
        alice.spend_onchain(PAYEE, 10_001, key="k")


@pytest.mark.rule("G2", "G5", "G6")
def test_delayed_spend_is_sent_by_the_submission_loop(world, alice):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, broadcast="later")
    assert operation.wait().waiting_for == "its turn to be broadcast"
    with pytest.raises(Refused, match="too late"):
        alice.cancel(operation)
    world.run(4)
    assert not in_mempool(world, operation.txid)
    assert (alice.balance().pending, timers(alice)) == (50_000, ["submission"])
    world.run(2)
    assert in_mempool(world, operation.txid)
    assert (alice.balance().pending, timers(alice)) == (0, ["proof"])


@pytest.mark.rule("G1", "G5", "G6")
def test_internal_spend_is_never_sent_and_still_followed(world, alice):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, broadcast="never")
    movement = operation.wait()
    assert (alice.balance().onchain, timers(alice)) == (movement.change, [])
    for give_up in (alice.cancel, alice.reject):
        with pytest.raises(Refused) as caught:
            give_up(operation)
        assert caught.value.code == "too_late"
    with pytest.raises(FundsLocked):  # No node would take its child yet.
        alice.spend_onchain(PAYEE, 5_000)
    child = alice.spend_onchain(PAYEE, 5_000, broadcast="never").wait()
    alice.process.restart()
    alice.sync()
    world.run(100)
    assert world.chain.mempool() == []
    for raw in (movement.raw_tx, child.raw_tx):
        world.chain.broadcast(Tx.parse(raw))
    mine(alice)
    assert paid_onchain(world, PAYEE) == 15_000
    assert_at_rest(alice)


@pytest.mark.rule("G6")
def test_cancel_before_signing_frees_the_coins_and_drops_the_signature(world, alice):
    fund(alice, 50_000)
    operation = alice.spend_onchain(PAYEE, 10_000, fee_rate=1, key="k")
    assert alice.cancel(operation).status == "cancelled"
    world.run(60)
    assert (world.chain.mempool(), alice.balance().onchain) == ([], 50_000)
    assert alice.spend_onchain(PAYEE, 10_000, fee_rate=1, key="k").status == "cancelled"
    assert_at_rest(alice)


def test_own_change_is_spent_unconfirmed_as_far_as_nodes_relay(world, alice):
    fund(alice, 200_000)
    alice.deposit(150_000, onchain=True)  # A stranger's payment is not built upon.
    for _ in range(25):
        assert alice.spend_onchain(PAYEE, 1_000, fee_rate=1).wait().problem is None
    with pytest.raises(FundsLocked):
        alice.spend_onchain(PAYEE, 1_000)
    mine(alice)
    assert paid_onchain(world, PAYEE) == 25_000
    assert_at_rest(alice)


@pytest.mark.rule("G12")
def test_paying_our_own_boarding_address_costs_only_the_fee(world, alice):
    fund(alice, 50_000, 20_000)
    operation = alice.spend_onchain(alice.address(boarding=True), all=True)
    operation.wait()
    mine(alice)
    assert operation.result(0).amount == -operation.fee
    assert alice.balance().boarding == alice.balance().total == 70_000 - operation.fee
    assert_at_rest(alice)


@pytest.mark.rule("G10")
def test_sweep_leaves_dust_and_refuses_a_wallet_of_nothing_else(world, alice):
    (dust,) = fund(alice, 400)
    for rate in (2, 10):  # The output would be dust; the coin would not pay for itself.
        with pytest.raises(Refused) as caught:
            alice.sweep(PAYEE, fee_rate=rate)
        assert caught.value.code == "dust"
    assert (alice.balance().onchain, len(alice.history())) == (400, 1)
    fund(alice, 30_000, 20_000)
    movement = alice.sweep(PAYEE, fee_rate=10).wait()
    mine(alice)
    assert (list(movement.skipped), alice.balance().total) == ([dust], 400)
    assert paid_onchain(world, PAYEE) == 50_000 - movement.fee == movement.payments[0].amount
    assert_at_rest(alice)


@pytest.mark.rule("W5", "FF13")
def test_deposit_is_swept_back_once_the_chain_says_its_timelock_has_passed(world, alice):
    (old,) = fund(alice, 80_000, purpose=Purpose.BOARDING)
    with pytest.raises(Refused) as caught:
        alice.sweep()
    assert caught.value.code == "timelocked"
    world.clock.advance(alice.onchain_coins()[0].expires_at - world.now + 60)
    alice.sync()
    assert alice.onchain_coins()[0].state == "expired"
    with pytest.raises(Refused, match="chain's time"):  # The clock alone does not count.
        alice.sweep(coins=[old])
    world.chain.catch_up()
    (young,) = fund(alice, 70_000, purpose=Purpose.BOARDING)
    fund(alice, 5_000)
    operation = alice.sweep()
    movement = operation.wait()
    assert (movement.inputs, movement.skipped[young].code) == ((old,), "timelocked")
    mine(alice)
    balance = alice.balance()
    assert (balance.boarding, balance.onchain) == (70_000, 85_000 - operation.result(0).fee)
    alice.sweep(outside_address(2)).wait()
    mine(alice)
    assert alice.balance().total == 70_000
    assert_at_rest(alice)
