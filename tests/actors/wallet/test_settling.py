import pytest

from arknode.actors.policy import Policy
from arknode.actors.round import registry
from arknode.messages.errors import InsufficientFunds, InvalidInput, Refused
from arknode.messages.vtxo import ReserveSpend
from arknode.protocol.fees import FeePrograms
from tests.actors.round.scenes import REGISTER, amounts, assert_settled, calls, phases, relay
from tests.books import DAY, outside_address, paid_onchain

STRANGER = "ab" * 32 + ":0"


@pytest.mark.rule("W1")
def test_refused_package_leaves_nothing_reserved(alice, monkeypatch):
    def refuse(*_):
        raise Refused("not today")

    alice.grant(10_000, 20_000)
    alice.deposit(30_000)
    monkeypatch.setattr(registry, "_check_amounts", refuse)
    for start in (alice.board, lambda: alice.refresh(all=True)):
        with pytest.raises(Refused, match="not today"):
            start()
    assert_settled(alice, 60_000)


@pytest.mark.rule("W2")
def test_refresh_takes_what_is_due_unless_told_otherwise(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    old = alice.grant(10_000)
    assert alice.refresh().result().inputs == ()
    world.advance(6.5 * DAY)
    alice.grant(20_000)
    assert list(alice.refresh().result().inputs) == old
    assert len(alice.refresh(all=True).result().inputs) == 2


@pytest.mark.rule("W2", "R4")
@pytest.mark.parametrize(
    ("merge", "expected"), [(False, [3_000, 10_000, 10_000]), (True, [23_000])]
)
def test_each_coin_gets_its_own_replacement_unless_small_or_merged(world, alice, merge, expected):
    alice.grant(10_000, 10_000, 1_000, 2_000)
    alice.refresh(all=True, merge=merge).result()
    assert amounts(alice) == expected
    assert len(world.operator.records.forfeits) == 4


@pytest.mark.rule("W2", "FF12")
def test_coin_that_fees_would_grind_below_dust_rides_with_a_larger_one(world, alice):
    world.operator.configure(fees=FeePrograms("100.0"))
    alice.grant(10_000, 400)
    assert alice.refresh(all=True).result().outcome == "complete"
    assert amounts(alice) == [10_200]


@pytest.mark.rule("W3")
@pytest.mark.parametrize(("merge", "outputs"), [(False, 3), (True, 2)])
def test_leave_pays_each_coin_to_its_destination(world, alice, merge, outputs):
    coins = alice.grant(10_000, 10_000, 30_000, 40_000)
    overrides = {coins[2]: outside_address(2)}
    movement = alice.leave(outside_address(1), coins[:3], overrides=overrides, merge=merge).result()
    assert [paid_onchain(world, outside_address(n)) for n in (1, 2)] == [20_000, 30_000]
    assert len(set(movement.outputs)) == len(movement.payments) == outputs
    assert_settled(alice, 40_000)


@pytest.mark.rule("W3")
def test_leave_to_the_wallets_own_address_is_credited_there(alice):
    alice.grant(10_000)
    alice.leave(alice.address(onchain=True), all=True).result()
    alice.sync()
    assert alice.balance().onchain == 10_000
    assert_settled(alice, 10_000)


@pytest.mark.rule("W6")
def test_reply_has_one_shape_whether_all_some_or_no_coins_are_taken(alice):
    first, second, busy = alice.grant(10_000, 20_000, 30_000)
    relay(alice, busy, ReserveSpend("rival"))
    errors = {busy: "funds_locked", STRANGER: "not_found"}

    none = alice.refresh([busy, STRANGER]).movement
    assert (phases(alice), calls(alice, REGISTER)) == ([], 0)
    some = alice.refresh([first, busy, STRANGER, first]).result()
    every = alice.refresh([second]).result()
    assert [
        (m.outcome, m.inputs, {at: problem.code for at, problem in m.skipped.items()})
        for m in (none, some, every)
    ] == [("failed", (), errors), ("partial", (first,), errors), ("complete", (second,), {})]


@pytest.mark.rule("W6")
def test_unknown_coin_is_reported_even_beside_one_that_is_being_refreshed(alice):
    (coin,) = alice.grant(10_000)
    running = alice.refresh([coin])
    assert alice.refresh([coin]).id == running.id
    assert STRANGER in alice.refresh([coin, STRANGER]).movement.skipped


def test_requests_that_cannot_be_met_are_refused(alice):
    with pytest.raises(InsufficientFunds, match="boarding address"):
        alice.board()
    with pytest.raises(InsufficientFunds, match="no VTXO"):
        alice.leave(outside_address(), all=True)
    with pytest.raises(InvalidInput, match="name the VTXOs"):
        alice.leave(outside_address())
    with pytest.raises(InvalidInput, match="not both"):
        alice.refresh([STRANGER], all=True)
    assert alice.history() == []


@pytest.mark.rule("W5", "FF13")
def test_one_bad_deposit_blocks_neither_the_others_nor_a_refresh(world, alice):
    lapsed = alice.deposit(10_000)
    world.advance(91 * DAY)
    confirmed = alice.deposit(20_000)
    alice.grant(5_000)
    world.chain.auto_mine = False
    unconfirmed = alice.deposit(40_000)

    board, refresh = alice.board(), alice.refresh(all=True)
    movement = board.wait()
    assert movement.inputs == (confirmed,)
    assert {at: problem.code for at, problem in movement.skipped.items()} == {
        lapsed: "deposit_expired",
        unconfirmed: "unconfirmed",
    }
    world.chain.auto_mine = True
    world.run(120)
    assert (refresh.status, amounts(alice)) == ("successful", [5_000, 20_000, 40_000])
    assert [(coin.outpoint, coin.state) for coin in alice.onchain_coins()] == [(lapsed, "expired")]
    assert_settled(alice, 75_000)


@pytest.mark.rule("W5", "G12")
def test_waiting_deposits_that_confirm_apart_each_get_their_movement(world, alice):
    world.operator.configure(fees=FeePrograms(onchain_input="70.0"))
    world.chain.auto_mine = False
    first, _ = alice.deposit(10_000), alice.deposit(20_000)
    assert alice.board(dry_run=True).fee == 140
    alice.board()
    world.chain.mine_block([world.chain.transaction(first.txid).tx])
    alice.sync()
    world.chain.auto_mine = True
    world.run(120)
    assert [m.amount for m in alice.history(kind="board", status="successful")] == [-70, -70]
    assert_settled(alice, 29_860)


@pytest.mark.rule("W5")
def test_deposit_in_flight_is_not_registered_twice(alice):
    alice.deposit(10_000)
    first, second = alice.board(), alice.board()
    assert first.id == second.result().id
    assert calls(alice, REGISTER) == 1


@pytest.mark.rule("W5")
def test_operators_limits_skip_or_split_a_deposit(world, alice):
    world.operator.configure(utxo_min_amount=1_000, utxo_max_amount=60_000, vtxo_max_amount=20_000)
    small, _, large = (alice.deposit(amount) for amount in (999, 50_000, 60_001))
    skipped = alice.board().result().skipped
    assert (skipped[small].code, skipped[large].code) == ("amount_too_low", "amount_too_high")
    assert amounts(alice) == [16_666, 16_667, 16_667]


@pytest.mark.rule("W3")
def test_operators_limits_skip_or_split_a_leave(world, alice):
    world.operator.configure(utxo_max_amount=0)
    alice.grant(30_000)
    assert alice.leave(outside_address(), all=True).movement.problem.code == "amount_too_high"
    world.operator.configure(utxo_max_amount=20_000)
    alice.sync()
    movement = alice.leave(outside_address(), all=True).result()
    assert [payment.amount for payment in movement.payments] == [15_000, 15_000]
    assert paid_onchain(world, outside_address()) == 30_000
