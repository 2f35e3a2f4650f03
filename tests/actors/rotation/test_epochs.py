"""The life of a key: activation, stages, forwarding and retirement."""

import pytest

from arknode import Policy, Refused
from arknode.messages.rotation import Epoch, KeyStage
from arknode.messages.scanner import Notable
from arknode.messages.wallet import WALLET
from arknode.protocol.keys import Account
from arknode.protocol.network import Network
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.rotation import epoch
from tests.actors.scanner.scenes import cursors, mine, mine_to
from tests.books import DAY, assert_at_rest, crash_at_every_commit, outside_address, retried
from tests.probes import events, spy, stored

QUICK = Policy(forwarding_blocks=2)


def rotate(node):
    number = node.rotate().epoch
    return stored(node, lambda view: epoch(view, number))


def stages(node):
    return [key.stage for key in node.key_epochs()]


def amounts(node):
    return [key.amount for key in node.key_epochs()]


def until_retired(world, node, new):
    mine_to(world, node, new.drains_at)
    for _ in range(4):
        mine(world, node, 6)
    assert stages(node)[-2:] == ["retired", "active"]


@pytest.mark.rule("E5")
def test_key_counts_from_its_activation_on():
    key = Epoch(1, activates_at=100, reports_at=107)
    counts = [key.stage(None, height).counts for height in (99, 100, 101, 100_000)]
    assert counts == [False, True, True, True]


@pytest.mark.rule("E5")
def test_outputs_are_scanned_under_a_key_at_and_after_its_activation_but_not_before(world):
    alice = world.wallet("alice", policy=Policy(final_confirmations=3))
    old, new, scanned = alice.script(onchain=True), rotate(alice), {}
    spy(alice, WALLET, lambda _, m: isinstance(m, Notable) and scanned.update({m.height: m}))
    assert new.activates_at == world.chain.height + 2
    for _ in range(3):
        world.chain.fund(old, 1_000)
        world.chain.fund(alice.script(onchain=True), 2_000)
        world.chain.mine(1)
    mine(world, alice, 2)
    found = {h - new.activates_at: sorted(o.amount for o in b.outputs) for h, b in scanned.items()}
    assert found == {-1: [1_000], 0: [1_000, 2_000], 1: [1_000, 2_000]}
    assert amounts(alice) == [3_000, 6_000]  # The early one is not lost for that.


@pytest.mark.rule("E7")
def test_stages_last_as_long_as_they_should(world, alice):
    before = alice.address()
    new = rotate(alice)
    assert alice.address() != before
    assert (
        alice.key_epochs()[1].xpub
        == Account.from_mnemonic(alice.mnemonic(), Network.REGTEST, "", 1).xpub
    )
    for blocks, expected in [
        (6, ["active", "not_yet_reporting"]),
        (7, ["new_key_for_change", "active"]),
        (12, ["new_key_for_change", "active"]),
        (13, ["forwarding", "active"]),
        (48, ["forwarding", "active"]),
        (49, ["finishing", "active"]),
    ]:
        mine_to(world, alice, new.activates_at + blocks)
        assert stages(alice) == expected
        with pytest.raises(Refused, match="only two keys"):
            alice.rotate()
    mine(world, alice, 5)
    assert alice.rotate().epoch == 2


@pytest.mark.rule("E7")
def test_deposit_to_a_new_key_is_held_back_until_it_reports(world, alice):
    new = rotate(alice)
    alice.deposit(50_000)
    mine_to(world, alice, new.reports_at - 1)
    board = alice.board()
    assert f"block {new.reports_at}" in board.wait().waiting_for
    assert events(alice, "deposited") == []
    mine(world, alice)
    mine(world, alice)
    assert (board.status, amounts(alice)) == ("successful", [0, 50_000])
    assert_at_rest(alice)


@pytest.mark.rule("E7")
def test_change_goes_to_the_new_key_once_it_reports(world, alice, bob):
    alice.grant(50_000)
    new = rotate(alice)
    mine_to(world, alice, new.reports_at - 1)
    alice.send(bob.address(), 1_000).result()
    assert amounts(alice) == [49_000, 0]
    mine(world, alice)
    alice.send(bob.address(), 1_000).result()
    assert amounts(alice) == [0, 48_000]


@pytest.mark.rule("E7", "E9", "E10")
def test_every_kind_of_coin_is_forwarded_with_its_origin(world, bob):
    alice = world.wallet("alice", policy=QUICK)
    bob.grant(50_000)
    bob.send(alice.receive("order-17"), 21_000).result()
    boarded = alice.deposit(30_000)
    mine(world, alice)
    alice.board([boarded]).wait()
    alice.deposit(40_000)
    alice.deposit(60_000, onchain=True)
    mine(world, alice, 6)
    arrivals = {m.amount: m.id for m in alice.history() if m.kind in ("deposit", "receive")}
    new = rotate(alice)
    mine_to(world, alice, new.drains_at - 1)
    assert alice.history(kind="forward") == []

    until_retired(world, alice, new)
    forwards = alice.history(kind="forward", status="successful")
    assert sorted(m.origin for m in forwards) == sorted(arrivals.values())
    assert [m.label for m in forwards if m.origin == arrivals[21_000]] == ["order-17"]
    fee = sum(m.fee for m in forwards)
    assert 0 < fee < 200 and amounts(alice) == [0, 151_000 - fee]
    assert alice.balance().spendable == 91_000
    assert_at_rest(alice)
    assert alice.audit().problems == ()


@pytest.mark.rule("E9")
def test_forward_is_reported_a_window_after_its_own_transaction_is_final(world, alice):
    alice.deposit(60_000, onchain=True)
    mine_to(world, alice, rotate(alice).drains_at)
    mine(world, alice)
    world.chain.reorg(1, remine=False)
    mine(world, alice)
    (forward,), block = alice.history(kind="forward"), world.chain.height
    mine_to(world, alice, block + 5)
    mine_to(world, alice, block + 3 + 4)
    assert events(alice, "forward_final") == []
    mine(world, alice)
    assert cursors(alice).next_to_check == block + 3 + 1
    (report,) = events(alice, "forward_final")
    assert (report.operation, report.outpoints) == (forward.id, forward.outputs)
    assert alice.history(kind="deposit")[0].id in report.message


@pytest.mark.rule("E9")
def test_other_spend_to_the_new_key_is_not_reported_as_a_forward(world):
    alice = world.wallet("alice", policy=QUICK)
    alice.deposit(60_000, onchain=True)
    new = rotate(alice)
    mine(world, alice)
    alice.spend_onchain(alice.address(onchain=True), all=True).wait()
    until_retired(world, alice, new)
    assert events(alice, "forwarded", "forward_final") == []


@pytest.mark.rule("E10")
def test_key_retires_once_a_window_after_its_last_transaction_is_final(world):
    alice = world.wallet("alice", policy=QUICK)
    alice.deposit(60_000, onchain=True)
    new = rotate(alice)
    mine_to(world, alice, new.drains_at)
    world.chain.fee_rate = 50  # The forward is stuck in the mempool.
    mine(world, alice, 20)
    world.chain.fee_rate = 1
    mine(world, alice, 5)
    assert stages(alice) == ["finishing", "active"]
    mine(world, alice)
    block = world.chain.height - 5
    assert stored(alice, lambda view: epoch(view, 0).retires_at) == block + 3
    mine(world, alice, 10)
    assert (stages(alice)[0], len(events(alice, "key_retired"))) == ("retired", 1)


@pytest.mark.rule("E10")
def test_key_waits_for_its_locked_coin_and_for_that_spend_to_be_final(world):
    alice = world.wallet("alice", policy=QUICK)
    alice.deposit(60_000, onchain=True)
    mine(world, alice)
    spend = alice.spend_onchain(outside_address(), all=True, broadcast="never")
    raw = spend.wait().raw_tx
    mine_to(world, alice, rotate(alice).closes_at + 10)
    assert stages(alice)[0] == "finishing"
    world.chain.broadcast(Tx.parse(raw))
    mine(world, alice, 5)
    assert (spend.status, stages(alice)[0]) == ("successful", "finishing")
    mine(world, alice)
    assert stages(alice)[0] == "retired"


@pytest.mark.rule("E8")
def test_outsiders_cannot_keep_a_finishing_key_alive(world):
    alice = world.wallet("alice", policy=QUICK)
    onchain, offchain = alice.script(onchain=True), alice.script()
    alice.deposit(60_000, onchain=True)
    mine_to(world, alice, rotate(alice).drains_at)
    world.chain.fee_rate = 50
    mine(world, alice, 10)
    world.chain.fee_rate = 1
    for _ in range(6):  # Until its own forward is final, and something new in every block.
        assert stages(alice)[0] == "finishing"
        world.chain.fund(onchain, 1_000)
        world.operator.grant([TxOut(400, offchain)], confirmations=1)
        alice.sync()
    assert stages(alice)[0] == "retired" and amounts(alice)[0] >= 5_000


@pytest.mark.rule("E6", "E8")
def test_coin_worth_under_twice_its_cost_stays_and_holds_nothing_open(world):
    alice = world.wallet("alice", policy=QUICK)
    cost = 111 * 5
    for amount in (2 * cost - 1, 2 * cost):
        alice.deposit(amount, onchain=True)
    world.operator.configure(utxo_min_amount=1_000)
    alice.deposit(999)
    mine(world, alice)
    world.chain.fee_rate = 5
    until_retired(world, alice, rotate(alice))
    assert amounts(alice) == [2 * cost - 1 + 999, cost]
    assert [m.status for m in alice.history(kind="forward")] == ["successful"]
    assert events(alice, "warning") == []


@pytest.mark.rule("E6")
def test_coins_are_scheduled_in_canonical_order_and_once(world, alice):
    outpoints = [alice.deposit(10_000, onchain=True) for _ in range(5)]
    assert outpoints != sorted(outpoints)
    mine_to(world, alice, rotate(alice).drains_at)
    mine(world, alice, 10)
    assert [m.inputs for m in reversed(alice.history(kind="forward"))] == [
        (outpoint,) for outpoint in sorted(outpoints)
    ]


def test_deposit_past_its_timelock_is_forwarded_by_a_sweep(world):
    alice = world.wallet("alice", policy=QUICK)
    alice.deposit(40_000)
    mine(world, alice)
    world.advance(91 * DAY)
    until_retired(world, alice, rotate(alice))
    assert amounts(alice)[0] == 0 and 39_800 < alice.balance().onchain < 40_000
    assert_at_rest(alice)


def test_forward_that_fails_is_tried_again_later(world, alice):
    alice.grant(50_000)
    new = rotate(alice)
    world.operator.faults.short_output = True
    mine_to(world, alice, new.drains_at)
    world.run(120)
    assert [m.status for m in alice.history(kind="forward")] == ["failed"]
    assert alice.balance().spendable == 50_000
    world.operator.faults.clear()
    world.advance(3_700)
    alice.sync()
    mine(world, alice)
    assert amounts(alice) == [0, 50_000]


def test_node_that_is_not_automatic_forwards_nothing(world):
    alice = world.wallet("alice", policy=Policy(automatic=False, forwarding_blocks=2))
    alice.grant(50_000)
    mine_to(world, alice, rotate(alice).closes_at + 10)
    assert (stages(alice)[0], amounts(alice)) == ("finishing", [50_000, 0])


@pytest.mark.rule("E10")
def test_money_sent_late_to_a_retired_key_is_found_and_claimed(world, bob):
    alice = world.wallet("alice", policy=QUICK)
    address, scripts = alice.address(), (alice.script(boarding=True), alice.script(onchain=True))
    until_retired(world, alice, rotate(alice))
    alice.process.restart()
    bob.grant(50_000)
    bob.send(address, 21_000).result()
    for script in scripts:
        world.chain.fund(script, 30_000)
    for _ in range(3):
        mine(world, alice, 6)
    assert (amounts(alice), stages(alice)) == ([0, 81_000 - 111], ["retired", "active"])
    assert_at_rest(alice)


def test_restore_finds_every_epoch(world):
    alice = world.wallet("alice", policy=Policy(automatic=False, forwarding_blocks=2))
    first = alice.script()
    for _ in range(2):
        until_retired(world, alice, rotate(alice))
    with pytest.raises(Refused, match="restore could miss"):
        alice.rotate()
    alice.grant(10_000)
    new = rotate(alice)
    world.operator.grant([TxOut(1_000, first)])
    alice.address(onchain=True, new=True)
    world.chain.fund(alice.script(onchain=True), 20_000)
    mine_to(world, alice, new.drains_at + 6)
    words = alice.mnemonic()
    assert amounts(alice) == [1_000, 0, 10_000, 20_000]
    alice.close(wait=False)

    again = world.wallet("again", mnemonic=words)
    again.restore(gap=2)
    assert again.balance().total == 31_000
    for _ in range(3):
        mine(world, again, 6)
    assert amounts(again) == [0, 0, 0, 31_000]
    assert stages(again) == [KeyStage.RETIRED] * 3 + [KeyStage.ACTIVE]


def test_rotation_cut_off_at_any_commit_opens_one_key(world):
    names = iter(range(100))

    def flow(node):
        try:
            retried(node.rotate)
        except Refused as refusal:
            assert refusal.code == "rotation_in_progress"

    def check(node, _):
        assert stages(node) == ["active", "not_yet_reporting"]
        node.close(wait=False)

    assert crash_at_every_commit(lambda: world.wallet(f"w{next(names)}", batch_size=1), flow, check)


@pytest.mark.rule("E9")
def test_forward_is_reported_with_the_return_address_saved_for_its_origin(world):
    alice = world.wallet("alice", policy=QUICK)
    alice.deposit(60_000, onchain=True)
    alice.deposit(30_000, onchain=True)
    mine(world, alice, 6)
    arrivals = {movement.amount: movement.id for movement in alice.history(kind="deposit")}
    alice.save_return_address(arrivals[60_000], outside_address().upper())
    alice.process.restart()
    until_retired(world, alice, rotate(alice))
    origins = {movement.id: movement.origin for movement in alice.history(kind="forward")}
    reported = {origins[e.operation]: e.return_address for e in events(alice, "forward_final")}
    assert reported == {arrivals[60_000]: outside_address(), arrivals[30_000]: ""}
    with pytest.raises(Refused, match="neither a deposit nor a received payment"):
        alice.save_return_address(next(iter(origins)), outside_address())
