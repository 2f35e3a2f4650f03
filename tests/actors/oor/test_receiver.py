import itertools
import json
from dataclasses import replace

import pytest

from arknode import FundsLocked, Policy, Refused
from arknode.actors.books import transfers
from arknode.actors.effects import provenance
from arknode.actors.oor import inbox
from arknode.actors.rules import inheritance
from arknode.messages.receiver import RECEIVER
from arknode.protocol import ancestry
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Delivery, Fault
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.runtime import STATES
from tests.books import DAY, assert_at_rest, crash_at_every_commit, outside_address
from tests.probes import kinds, losing, requests, warnings
from tests.scenes import twin_of


def codes(node):
    return [problem.code for problem in node.sync().problems]


def indexer_calls(node):
    return sum(count for path, count in requests(node).items() if "/indexer/" in path)


@pytest.mark.rule("O8", "A4", "A10")
def test_restart_after_every_commit_credits_once(world, alice):
    alice.grant(1_000_000)
    bob = world.wallet("bob", batch_size=1)
    to, paid = bob.receive("shop"), []

    def pay(_):
        paid.append(alice.send(to, 1_000).result().outputs[0])
        world.settle()

    def check(node, _):
        assert [event.outpoints[0] for event in node.events()] == paid
        assert node.balance().spendable == 1_000 * len(paid)

    assert crash_at_every_commit(lambda: bob, pay, check) >= 4


@pytest.mark.rule("O8", "A4")
@pytest.mark.parametrize("fault", [Fault.LOSE, Fault.LOSE_REPLY, Fault.REPEAT, Fault.CUT])
def test_any_one_call_or_frame_may_be_lost_or_repeated(world, alice, bob, fault):
    to = bob.receive("shop")
    for target in range(8):
        (coin,) = alice.grant(1_000)
        calls = itertools.count()

        def spoil(each, calls=calls, target=target):
            if fault is Fault.LOSE_REPLY and isinstance(each, Delivery):
                return None
            return fault if next(calls) == target else None

        bob.process.intercept = spoil
        alice.send(to, all=True, vtxos=[coin]).result()
        world.run(65)
        assert bob.balance().spendable == 1_000 * (target + 1)
    assert kinds(bob) == ["received"] * 8


@pytest.mark.rule("A10", "FF18")
def test_cursor_stays_behind_a_listing_that_failed(world, alice, bob):
    alice.grant(10_000)
    to = bob.address()
    bob.process.kill()
    alice.send(to, 1_000).result()
    with bob.process.store.read() as view:
        cursor = STATES.need(view, RECEIVER).cursor
    world.advance(DAY / 2)
    bob.process.intercept = losing("/indexer/vtxos", Fault.LOSE)
    bob.process.start()
    assert codes(bob) == ["operator_unreachable"]
    with bob.process.store.read() as view:
        assert STATES.need(view, RECEIVER).cursor == cursor
    bob.process.intercept = None
    assert (codes(bob), bob.balance().spendable) == ([], 1_000)


@pytest.mark.rule("O8")
@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("serve_bad_signature", "bad_signature"),
        ("serve_wrong_amount", "amount_mismatch"),
        ("serve_missing_ancestor", "ancestor_missing"),
    ],
)
def test_unproven_payment_is_not_credited_and_says_why(world, alice, bob, fault, code):
    alice.grant(10_000)
    setattr(world.operator.faults, fault, True)
    alice.send(bob.address(), 1_000).result()
    world.run(30)
    assert (bob.balance().total, bob.history(), kinds(bob)) == (0, [], [])
    assert codes(bob) == warnings(bob) == [code]
    world.operator.faults.clear()
    assert (codes(bob), bob.balance().total, kinds(bob)) == ([], 1_000, ["received"])


@pytest.mark.rule("O9")
def test_failing_claim_is_tried_twenty_times_and_then_daily(world, alice, bob):
    alice.grant(10_000)
    world.operator.faults.serve_missing_ancestor = True
    txid = alice.send(bob.address(), 1_000).result().txid
    for _ in range(22):
        world.advance(3_601)
    assert requests(bob)[f"/v1/indexer/virtualTx/{txid}"] == 20
    world.operator.faults.clear()
    world.advance(3 * 3_600)
    assert bob.balance().total == 1_000


@pytest.mark.rule("O9")
def test_oversized_ancestry_is_claimed_in_a_round_and_never_sent(world, alice, bob, monkeypatch):
    assert ancestry.MAX_ANCESTORS == 2_000
    for module in (provenance, ancestry):
        monkeypatch.setattr(module, "MAX_ANCESTORS", 10)
    alice.grant(10_000)
    for _ in range(5):
        alice.send(alice.address(), all=True).result()
    alice.send(bob.address(), 1_000).result()
    world.run(30)
    assert [(coin.amount, coin.finality) for coin in bob.vtxos()] == [(1_000, "settled")]

    monkeypatch.setattr(inheritance, "MAX_ANCESTORS", 10)
    with pytest.raises(Refused, match="refresh its coins first"):
        alice.send(bob.address(), 1_000)


@pytest.mark.rule("O9")
def test_flood_is_checked_in_bounded_batches(world, bob, monkeypatch):
    sizes, take = [], inbox.take_due

    def counting(turn):
        check = take(turn)
        sizes.extend([len(check.vtxos)] if check else [])
        return check

    monkeypatch.setattr(inbox, "take_due", counting)
    bob.grant(*[1_000] * 150)
    assert (bob.balance().total, max(sizes)) == (150_000, 128)


@pytest.mark.rule("O8")
def test_coin_merged_from_batches_that_the_indexer_does_not_name_is_credited(world, alice, bob):
    alice.grant(5_000)
    alice.grant(6_000)
    alice.send(alice.address(), all=True).result()
    sent = alice.send(bob.address(), 1_000).result()
    assert len(world.operator.records.vtxos[sent.outputs[0]].commitment_txids) == 1
    assert (codes(bob), bob.balance().total) == ([], 1_000)


@pytest.mark.rule("O8")
def test_coin_is_never_stored_over_a_hole_in_its_ancestry(world, alice, bob, monkeypatch):
    alice.grant(10_000, 10_000)
    to = bob.address()
    alice.send(to, all=True, vtxos=[alice.vtxos()[0].outpoint]).result()
    bob.sync()
    bob.process.kill()
    first = alice.send(to, 1_000).result()
    world.run(2)
    second = alice.send(to, 2_000).result()
    in_hand = inbox.verdicts.is_in_hand
    checked = []

    def skipping(view, vtxo):  # The first is verified with the second, and then not stored.
        checked.append(vtxo.outpoint)
        again = checked.count(first.outputs[0]) > 1
        return (again and vtxo.outpoint == first.outputs[0]) or in_hand(view, vtxo)

    monkeypatch.setattr(inbox.verdicts, "is_in_hand", skipping)
    bob.process.intercept = losing("/script/subscribe", Fault.LOSE)
    bob.process.start()
    world.run(5)
    with bob.process.store.read() as view:
        assert first.txid in exit_path(view, second.txid)


@pytest.mark.rule("O8", "FF19")
def test_coin_says_whether_it_is_unconfirmed_preconfirmed_or_settled(world, alice, bob):
    world.chain.auto_mine = False
    script = ArkAddress.decode(alice.address()).script
    world.operator.grant([TxOut(10_000, script)], confirmations=0)
    alice.sync()
    world.run(600)
    assert [coin.finality for coin in alice.vtxos()] == ["unconfirmed"]
    assert (alice.balance().pending, kinds(alice)) == (10_000, [])
    with pytest.raises(FundsLocked):
        alice.send(bob.address(), 1_000)
    world.chain.mine(1)
    alice.sync()
    assert [coin.finality for coin in alice.vtxos()] == ["settled"]
    assert kinds(alice) == ["received", "settled"]
    alice.send(bob.address(), 1_000).result()
    bob.sync()
    assert [coin.finality for coin in bob.vtxos()] == ["preconfirmed"]


@pytest.mark.rule("O8", "O9")
def test_cost_does_not_grow_with_depth_and_200_deep_is_accepted(world, alice, bob, monkeypatch):
    world.operator.configure(batch_expiry=7_776_256)
    alice.grant(10_000)
    verified, verify = [], ancestry.verify_ancestor
    monkeypatch.setattr(ancestry, "verify_ancestor", lambda *a: verified.append(1) or verify(*a))
    addresses, costs = {alice: bob.address(), bob: alice.address()}, []
    for payer in itertools.islice(itertools.cycle([alice, bob]), 200):
        before = len(verified), indexer_calls(alice) + indexer_calls(bob)
        payer.send(addresses[payer], all=True).result()
        world.settle()
        costs.append(
            (len(verified) - before[0], indexer_calls(alice) + indexer_calls(bob) - before[1])
        )
    assert set(costs[2:]) == {(2, 2)}

    carol = world.wallet("carol")
    before = indexer_calls(carol)
    sent = alice.send(carol.address(), all=True).result()
    world.settle()
    assert [coin.depth > 402 for coin in carol.vtxos()] == [True]
    assert indexer_calls(carol) - before < 20
    with carol.process.store.read() as view:
        assert len(exit_path(view, sent.txid)) == ANCESTORS.count(view) > 402


def test_coin_is_refreshed_before_its_path_is_too_long_to_publish(world, alice, bob):
    alice.grant(10_000)
    depths = []
    while "refreshed" not in kinds(alice):
        alice.send(alice.address(), all=True).result()
        depths.append(alice.vtxos()[0].depth)
        world.run(1)
    assert 140 < max(depths) < 7 * DAY / 3_600  # At an hour for each of its transactions.
    assert [coin.finality for coin in alice.vtxos()] == ["settled"]


@pytest.mark.rule("O8")
@pytest.mark.parametrize("indexer", ["private", "withheld"])
def test_closed_indexer_is_given_proof_of_ownership(world, alice, bob, indexer):
    world.operator.configure(indexer=indexer)
    alice.grant(10_000)
    twin = twin_of(world, alice)
    for _ in range(4):
        alice.send(alice.address(), all=True).result()
    alice.send(bob.address(), 1_000).result()
    world.run(30)
    assert (codes(bob), bob.balance().spendable) == ([], 1_000)
    assert twin.balance().spendable == 9_000


@pytest.mark.rule("FF17")
@pytest.mark.parametrize("fault", ["forget_subscriptions", "silent_subscriptions"])
def test_deaf_subscription_delays_a_payment_by_at_most_a_poll(world, alice, bob, fault):
    alice.grant(10_000)
    setattr(world.operator.faults, fault, True)
    world.run(1)
    alice.send(bob.receive(), 1_000).result()
    world.run(Policy().indexer_poll_seconds + 1)
    assert bob.balance().spendable == 1_000
    world.run(600)
    assert kinds(bob) == ["received"]
    assert requests(bob)["/v1/indexer/script/subscribe"] < 25


def test_one_more_address_costs_the_same_however_many_there_are(world, alice, bob):
    alice.grant(10_000)
    for _ in range(40):
        bob.receive()
    world.settle()
    asked = []
    bob.process.intercept = lambda request: asked.append(request)
    to = bob.receive("last")
    world.settle()
    subscribe, listing = asked
    assert json.loads(subscribe.body)["scripts"] == [ArkAddress.decode(to).script.hex()]
    assert [name for name, _ in listing.query].count("scripts") == 1
    alice.send(to, 1_000).result()
    world.settle()  # No time passes, so only the stream can have brought it.
    assert [(event.label, event.amount) for event in bob.events()] == [("last", 1_000)]


def test_a_lasting_burst_of_addresses_is_subscribed_in_few_requests(world, alice, bob):
    def give_two_more(request):
        if request.body:
            sizes.append(len(json.loads(request.body)["scripts"]))
            if not given:
                given.extend(each.address for each in bob.new_addresses(["a", "b"]))

    alice.grant(10_000)
    world.settle()
    given, sizes = [], []
    bob.process.intercept = give_two_more
    bob.new_addresses(["a", "b"])
    world.settle()
    assert sizes == [2]
    bob.new_addresses(["c"] * 5)
    world.run(0.2)
    assert sizes == [2, 7]
    bob.process.intercept = None
    alice.send(given[-1], 1_000).result()
    world.settle()  # No time passes, so only the stream can have brought it.
    assert bob.balance().spendable == 1_000


@pytest.mark.rule("O8")
@pytest.mark.parametrize("listening", [True, False])
def test_twin_spends_are_debited_and_their_change_is_no_income(world, alice, bob, listening):
    alice.grant(10_000)
    twin = twin_of(world, alice)
    if not listening:
        alice.process.kill()
    for step in (
        lambda: twin.send(bob.address(), 1_000),
        lambda: twin.send(bob.address(), 2_000, in_round=True),
        lambda: twin.send(bob.address(), 3_000),
    ):
        world.run(2)
        step().result()
    alice.process.restart()
    alice.sync()
    assert (codes(alice), alice.balance().spendable) == ([], 4_000)
    assert sorted(m.amount for m in alice.history(kind="spent_elsewhere")) == [
        -3_000,
        -2_000,
        -1_000,
    ]
    assert kinds(alice) == ["received", "settled", *["spent_elsewhere"] * 3]
    assert_at_rest(alice)


def test_payment_that_a_twin_spent_before_we_heard_of_it_is_still_announced(world, alice, bob):
    bob.grant(10_000)
    to, twin = alice.address(), twin_of(world, alice)
    alice.process.kill()
    bob.send(to, 1_000).result()
    twin.sync()
    twin.send(bob.address(), all=True).result()
    alice.process.start()
    alice.sync()
    assert kinds(alice) == ["received", "spent_elsewhere", "settled"]
    assert alice.balance().total == 0


def test_claimed_spend_without_our_signature_holds_the_coin_until_taken_back(world, alice, bob):
    (coin,) = alice.grant(10_000)
    bob.grant(5_000)
    records = world.operator.records
    honest = records.vtxos[coin]
    strangers = records.vtxos[bob.send(bob.address(), all=True).result().inputs[0]]
    records.put_vtxo(honest, spent=True, spent_by=strangers.spent_by, ark_txid=strangers.ark_txid)
    world.run(100)
    assert (alice.balance().total, alice.balance().spendable) == (10_000, 0)
    assert "shows no proof" in alice.vtxos()[0].dispute
    records.put_vtxo(honest)
    assert (codes(alice), alice.balance().spendable) == ([], 10_000)


@pytest.mark.parametrize("names_a_batch", [False, True])
def test_forfeit_of_a_batch_that_never_confirmed_proves_no_spend(world, alice, names_a_batch):
    (coin,) = alice.grant(10_000)
    twin, records = twin_of(world, alice), world.operator.records
    world.operator.faults.withhold_commitment = True
    twin.leave(outside_address(), all=True)
    world.run_until(lambda: bool(world.operator.withheld))
    twin.process.kill()
    ((txid, forfeit),) = records.forfeits.items()
    records.txs.put(txid, forfeit.psbt)
    honest = records.vtxos[coin]
    batch = honest.commitment_txids[0] if names_a_batch else ""
    records.put_vtxo(honest, spent=True, spent_by=txid, settled_by=batch)
    world.run(100)
    assert (alice.balance().total, codes(alice)) == (10_000, ["unproven_spend"])


def test_sub_dust_receipt_is_recoverable_and_merges_in_a_refresh(world, alice, bob):
    world.operator.configure(vtxo_min_amount=1)
    alice.grant(10_000)
    bob.grant(5_000)
    plan_for, script = transfers.plan_for, ArkAddress.decode(bob.address()).script

    def with_sub_dust(view, coins, outputs, policy):  # As another wallet would pay 100 sat.
        paid, change = outputs
        small = replace(paid, amount=100, script=b"\x6a" + script[1:])
        return plan_for(view, coins, (small, replace(change, amount=9_900)), policy)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfers, "plan_for", with_sub_dust)
        alice.send(bob.address(), 1_000).result()
    assert (codes(bob), bob.balance().recoverable, bob.balance().spendable) == ([], 100, 5_000)
    bob.refresh(all=True).result()
    assert bob.balance().spendable == 5_100
