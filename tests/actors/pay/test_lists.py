"""A list is split as needed, and no row is paid twice."""

import itertools

import pytest

from arknode import FeeTooHigh, InsufficientFunds, InvalidInput, KeyConflict, OperationFailed
from arknode.protocol.address import ArkAddress
from arknode.protocol.fees import FeePrograms
from tests.books import (
    assert_at_rest,
    assert_audited,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
    retried,
)

_numbers = itertools.count(1)


@pytest.fixture(autouse=True)
def small_transactions(world):
    """Eight Ark rows fit a part, or twelve on chain."""
    world.operator.configure(max_tx_weight=3_000)


def rows_for(payee, ark, chain):
    addresses = [payee.receive() for _ in range(ark)]
    addresses += [outside_address(next(_numbers)) for _ in range(chain)]
    mixed = addresses[::2] + addresses[1::2]
    return [(address, 1_000 + n, f"row {n}") for n, address in enumerate(mixed, 1)]


def received(world, rows):
    """By the chain and the operator."""

    def paid(address):
        if not address.startswith("tark"):
            return paid_onchain(world, address)
        made = world.operator.records.vtxos_of(ArkAddress.decode(address).script)
        return sum(vtxo.amount for vtxo in made)

    return [paid(address) for address, *_ in rows]


def assert_rows_are_true(world, operation, rows):
    said = [row.amount if row.status == "successful" else 0 for row in operation.rows]
    assert said == received(world, rows)
    assert [(row.address, row.amount, row.label) for row in operation.rows] == rows


def test_a_mixed_list_is_split_and_each_row_keeps_its_own(world, alice, bob):
    world.operator.configure(fees=FeePrograms(onchain_output="150.0"))
    alice.grant(200_000)
    rows = rows_for(bob, 18, 14)
    preview = alice.pay(rows, key="march", dry_run=True)
    assert (preview.fee, {row.state for row in preview.rows}) == (14 * 150, {"preview"})
    assert len(alice.history()) == 1

    operation = alice.pay(rows, key="march", label="wages")
    done = operation.result()
    assert (done.kind, done.route, done.fee, done.outcome) == (
        "pay_list",
        "mixed",
        2_100,
        "complete",
    )
    assert done.amount == preview.movement.amount == alice.balance().total - 200_000
    assert len({row.movement for row in done.rows}) == 5
    assert received(world, rows) == [amount for _, amount, _ in rows]
    assert_rows_are_true(world, operation, rows)
    (part,) = alice.history(label="row 32")
    assert (part.part_of, part.route) == (done.id, "round")
    assert [(e.kind, e.key) for e in alice.events() if e.key] == [("paid_list", "march")]
    assert {(line.label, -line.amount) for line in alice.books.statement().lines[1:]} == {
        (label, amount) for _, amount, label in rows
    }

    assert alice.pay([(to, sats) for to, sats, _ in rows[::-1]], key="march").id == done.id
    with pytest.raises(KeyConflict):
        alice.pay(rows[1:], key="march")
    assert_at_rest(alice)
    assert_audited(alice)


def test_it_resumes_after_a_kill_at_any_commit(world, bob):
    alice = world.wallet("alice", batch_size=1, automatic=False)
    keys, address = itertools.count(), bob.address()
    bob.close()

    def scene():
        if alice.balance().spendable < 10_000:
            alice.grant(60_000)
        return alice

    def flow(node):
        key = str(next(keys))
        rows = [(address, 330, "ark"), (outside_address(next(_numbers)), 400, "chain")]
        return retried(lambda: node.pay(rows, key=key)).result(), rows, int(key) + 1

    def check(node, result):
        done, rows, times = result
        assert received(world, rows) == [330 * times, 400]
        assert [row.status for row in done.rows] == ["successful"] * 2

    assert crash_at_every_commit(scene, flow, check) > 20
    assert_audited(alice)


def test_equal_rows_are_each_paid(world, alice, bob):
    alice.grant(50_000)
    rows = [(bob.address(), 1_000, ""), (outside_address(next(_numbers)), 1_000, "")] * 2
    alice.pay(rows).result()
    assert received(world, rows) == [2_000] * 4


def test_a_part_that_needs_many_coins_is_halved(world, alice, bob):
    alice.grant(9_000, *[2_000] * 6)
    rows = rows_for(bob, 16, 0)
    operation = alice.pay(rows)
    assert len({row.movement for row in operation.result().rows}) > 2
    assert_rows_are_true(world, operation, rows)
    assert_at_rest(alice)


def test_the_onchain_wallet_pays_what_the_ark_rows_leave_no_funds_for(world, alice, bob):
    alice.grant(5_000)
    alice.deposit(30_000, onchain=True)
    rows = rows_for(bob, 3, 3)
    operation = alice.pay(rows)
    assert {row.route for row in operation.result().rows} == {"out_of_round", "onchain"}
    assert_rows_are_true(world, operation, rows)


def test_a_list_that_cannot_be_paid_whole_pays_nothing(world, alice, bob):
    world.operator.configure(fees=FeePrograms(onchain_output="150.0"))
    alice.grant(40_000)
    rows = rows_for(bob, 10, 14)
    with pytest.raises(FeeTooHigh, match="would be 2100 sat, over the cap of 2099"):
        alice.pay(rows, max_fee=2_099)
    with pytest.raises(InsufficientFunds, match="comes to 48600 sat"):
        alice.pay(rows * 2)
    with pytest.raises(InvalidInput, match="row 25: 100 sat is below"):
        alice.pay([*rows, (bob.address(), 100)])
    with pytest.raises(InvalidInput, match="row 2: "):
        alice.pay([rows[0], ("tark1typo", 1_000)])
    with pytest.raises(InvalidInput, match="a list has rows"):
        alice.pay([])
    assert (len(alice.history()), any(received(world, rows))) == (1, False)


def test_the_cap_holds_over_all_parts_when_fees_rise_and_the_rest_goes_on(world, alice, bob):
    world.operator.configure(fees=FeePrograms(onchain_output="100.0"))
    alice.grant(200_000)
    rows = rows_for(bob, 0, 26)
    operation = alice.pay(rows, key="k", max_fee=2_600)
    world.run_until(lambda: operation.rows[0].state == "committed")
    world.operator.configure(fees=FeePrograms(onchain_output="200.0"))
    with pytest.raises(OperationFailed, match="14 of 26 rows were paid") as failed:
        operation.result()
    assert (failed.value.code, operation.movement.outcome) == ("rows_unpaid", "partial")
    assert {row.problem.code for row in operation.rows[12:24]} == {"fee_too_high"}
    assert operation.fee == 1_200 + 400
    assert alice.pay(rows, key="k").id == operation.id
    world.run(60)
    assert_rows_are_true(world, operation, rows)
    assert_at_rest(alice)


@pytest.mark.parametrize(("each", "cap"), [(100, 1_000), (1_000, None)])
def test_rows_that_must_wait_for_change_count_against_the_cap(world, alice, bob, each, cap):
    world.operator.configure(fees=FeePrograms(onchain_output=f"{each}.0"))
    alice.grant(100_000)
    alice.send(bob.receive(), 1_000, in_round=True)
    rows = rows_for(bob, 1, 12)
    assert alice.balance().spendable == 0
    with pytest.raises(FeeTooHigh, match=f"at least {12 * each} sat"):
        alice.pay(rows, max_fee=cap)
    assert alice.pay(rows, max_fee=12 * each, dry_run=True).fee == 12 * each
    operation = alice.pay(rows, max_fee=12 * each)
    operation.result()
    assert operation.fee == 12 * each
    assert_rows_are_true(world, operation, rows)


def test_rows_wait_for_coins_that_a_refresh_holds(world, alice, bob):
    alice.grant(10_000, 10_000)
    rows = rows_for(bob, 16, 0)
    world.chain.auto_mine = False
    operation = alice.pay(rows)
    alice.refresh([coin.outpoint for coin in alice.vtxos() if not coin.holder])
    assert operation.wait().waiting_for == "its coins"
    world.run(1_200)
    world.chain.mine()
    operation.result()
    assert_rows_are_true(world, operation, rows)


def test_cancelling_stops_the_rows_that_have_not_started(world, alice, bob):
    alice.grant(200_000)
    rows = rows_for(bob, 2, 14)
    world.chain.auto_mine = False
    operation = alice.pay(rows)
    assert "confirm" in operation.wait().waiting_for
    assert_audited(alice)
    alice.cancel(operation)
    world.chain.mine()
    with pytest.raises(OperationFailed, match="some of its rows were paid"):
        operation.result()
    assert sum(row.status == "cancelled" for row in operation.rows) == 2
    assert_rows_are_true(world, operation, rows)
    assert_at_rest(alice)


def test_a_backup_taken_halfway_pays_no_row_again(world, alice, bob):
    alice.grant(200_000)
    rows = rows_for(bob, 20, 0)
    operation = alice.pay(rows, key="k")
    alice.backup(world.directory / "copy", spare_addresses=0)
    operation.result()
    alice.close()
    copy = world.wallet("copy")
    copy.sync()
    world.run(120)
    assert copy.pay(rows, key="k").rows[-1].problem.code == "outcome_unknown"
    assert received(world, rows) == [amount for _, amount, _ in rows]


def test_hours_that_the_host_sleeps_count_against_the_wait_for_coins(world, alice, bob):
    alice.grant(10_000, 10_000)
    rows = rows_for(bob, 16, 0)
    world.chain.auto_mine = False
    operation = alice.pay(rows)
    alice.refresh([coin.outpoint for coin in alice.vtxos() if not coin.holder])
    assert operation.wait().waiting_for == "its coins"
    for hours, status in ((5, "pending"), (1, "failed")):
        world.clock.advance(hours * 3_600)
        world.run(60)
        assert operation.status == status
    assert operation.rows[-1].problem.code == "funds_locked"
    assert_rows_are_true(world, operation, rows)
