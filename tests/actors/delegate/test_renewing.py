"""A delegate's batches, with an operator that is honest and with one that is not."""

import contextlib
import json

import pytest

from arknode.adapters.transport import Reply, Request, TransportError
from arknode.protocol.ancestry import link_branch
from arknode.protocol.assets import output_assets
from arknode.protocol.branch import verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.fees import FeePrograms
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim.transport import Delivery, Fault
from arknode.storage import delegate_server as tables
from tests.actors.delegate.scenes import (
    HOUR,
    Owner,
    call,
    calls,
    convictions,
    failed_batches,
    outcome,
    post,
    spend_elsewhere,
    standing,
)
from tests.books import DAY, assert_audited, crash_at_every_commit
from tests.probes import losing


@pytest.mark.rule("D14")
def test_owners_are_renewed_in_one_batch_and_each_can_fetch_its_signed_branch(world):
    delegate = world.delegate(fee=400)
    owners = [Owner(world, delegate, number) for number in (1, 2, 3)]
    requests = [owner.delegates(10_000, 2_000) for owner in owners]
    world.operator.configure(min_intents=3)
    world.advance(HOUR - 60)
    assert {outcome(delegate, request) for request in requests} == {("waiting", "")}

    world.run(120)

    (batch,) = {standing(delegate, request)["commitmentTxid"] for request in requests}
    for owner, request in zip(owners, requests, strict=True):
        assert outcome(delegate, request) == ("renewed", "")
        (coin,), (given,) = owner.unspent(), standing(delegate, request)["branches"]
        commitment = Tx.parse(bytes.fromhex(given["commitmentTx"]))
        nodes = [Psbt.from_base64(text) for text in given["treeTxs"]]
        lifetime, sweeper = Delay.from_api(int(given["batchExpiry"])), owner.terms().forfeit_key
        branch = verify_branch(commitment, nodes, delegate.key, [coin.output], sweeper, lifetime)
        signed = branch.signed({node.txid: node.inputs[0].key_signature for node in nodes})
        assert (commitment.txid, coin.output.amount) == (batch, 11_600)
        assert branch.outpoints == (coin.outpoint,) and nodes[-1].txid == coin.outpoint.txid
        assert len(link_branch(signed, lifetime)) == len(nodes) < 5
        first = Psbt.from_base64(given["connectorTxs"][0])
        assert first.tx.inputs[0].outpoint == commitment.outpoint(1)
    delegate.node.sync()
    assert delegate.node.balance().total == 1_200
    assert_audited(delegate.node)


@pytest.fixture
def delegate(world):
    return world.delegate()


@pytest.fixture
def owner(world, delegate):
    return Owner(world, delegate)


def is_request(subject, ending):
    return isinstance(subject, Request) and subject.path.endswith(ending)


@pytest.mark.rule("D14")
@pytest.mark.parametrize(
    ("fault", "reason", "stops_before"),
    [
        ("unsafe_expiry", "unsafe_expiry", "/ack"),
        ("misstated_expiry", "tree_key_mismatch", "/submitNonces"),
        ("foreign_tree", "foreign_tree", "/submitNonces"),
        ("wrong_batch_script", "tree_key_mismatch", "/submitNonces"),
        ("short_output", "output_missing", "/submitNonces"),
        ("missing_tree_signature", "tree_signature_missing", "/submitForfeitTxs"),
        ("bad_tree_signature", "tree_signature_invalid", "/submitForfeitTxs"),
        ("unrelated_connector", "foreign_connector", "/submitForfeitTxs"),
    ],
)
def test_a_lying_operator_gets_no_forfeit(world, delegate, owner, fault, reason, stops_before):
    request = owner.delegates(5_000, wait=0)
    setattr(world.operator.faults, fault, True)
    world.run(5)
    assert outcome(delegate, request) == ("queued", reason)
    assert calls(delegate, stops_before) == calls(delegate, "/submitForfeitTxs") == 0

    world.operator.faults.clear()
    world.run(200)
    assert outcome(delegate, request) == ("renewed", "")


@pytest.mark.rule("DF4", "D14")
def test_assets_reach_the_owners_coin_and_without_their_packet_nobody_forfeits(world):
    delegate, assets = world.delegate(fee=400), {"ab" * 32 + "0000": 7}
    holder, other = Owner(world, delegate, 1), Owner(world, delegate, 2)
    request = holder.request(holder.coins(5_000, assets=assets), wait=10, assets=assets)
    assert post(delegate, request) == (200, {})
    plain = other.delegates(6_000, wait=10)
    world.operator.faults.drop_asset_packet = True
    world.run(30)
    assert calls(delegate, "/submitSignatures") == 1 and calls(delegate, "/submitForfeitTxs") == 0
    assert {outcome(delegate, each) for each in (request, plain)} == {("queued", "output_missing")}

    world.operator.faults.clear()
    world.run(200)
    (coin,), (branch,) = holder.unspent(), standing(delegate, request)["branches"]
    leaf = Psbt.from_base64(branch["treeTxs"][-1]).tx
    assert coin.outpoint == leaf.outpoint(1) and coin.output.amount == 4_600
    assert (output_assets(leaf, 0), output_assets(leaf, 1)) == ({}, assets)


@pytest.mark.rule("D14")
@pytest.mark.parametrize("remembered", [True, False])
def test_the_last_renewals_batch_cannot_be_replayed_for_the_next(world, remembered):
    """The next request asks for the very outputs that the old tree has."""
    delegate, frames = world.delegate(), []
    owner = Owner(world, delegate)
    delegate.process.intercept = lambda it: frames.append(it) if isinstance(it, Delivery) else None
    first = owner.delegates(5_000, wait=0)
    world.run(15)
    old = [json.loads(each.frame.data) for each in frames if each.path == "/v1/batch/events"]
    if not remembered:
        with delegate.process.store.write() as txn:
            tables.SIGNED_FOR.delete(txn, standing(delegate, first)["commitmentTxid"])
    second, steps = owner.request(owner.unspent(), wait=0), ("/ack", "Nonces", "Signatures")
    delegate.process.intercept = lambda it: Reply(200, b"{}") if is_request(it, steps) else None
    assert post(delegate, second) == (200, {})
    world.settle()

    with delegate.process.store.read() as view:
        batch = tables.delegate_state(view).phase.batch
    for ((name, event),) in (each.items() for each in old[2:-1]):
        if name == "treeTx" and event["batchIndex"]:
            event["topic"] = [second.outpoints[0]]
        world.operator._context.feeds.batches.publish(name, event | {"id": batch}, ())
        world.settle()

    assert outcome(delegate, second) == ("queued", "commitment_replayed")
    assert calls(delegate, "/submitForfeitTxs") == 1


@pytest.mark.rule("D14", "D16")
def test_a_failed_batch_is_retried_with_fresh_nonces_and_both_branches_are_kept(
    world, delegate, owner
):
    nonces = []

    def note(subject):
        if is_request(subject, "/submitNonces"):
            nonces.extend(json.loads(subject.body)["treeNonces"].values())

    delegate.process.intercept = note
    request = owner.delegates(5_000, wait=0)
    world.operator.faults.withhold_commitment = True
    world.run(5)
    assert outcome(delegate, request) == ("waiting", "batch_failed")
    world.operator.faults.clear()
    world.run(200)
    found = standing(delegate, request)
    withheld, mined = (branch["commitmentTxid"] for branch in found["branches"])
    assert withheld != mined == found["commitmentTxid"]
    assert len(set(nonces)) == len(nonces) == 2


@pytest.mark.rule("D16")
def test_it_outlasts_an_outage_and_listens_before_it_registers(world, delegate, owner):
    request, paths = owner.delegates(5_000, wait=10), []
    delegate.process.intercept = lambda it: Fault.LOSE if isinstance(it, Request) else None
    world.run(300)
    assert delegate.node.delegate_server.status().problem.code == "operator_unreachable"
    delegate.process.intercept = lambda subject: paths.append(subject.path)
    world.run(15)
    assert outcome(delegate, request) == ("renewed", "")
    assert paths.index("/v1/batch/events") < paths.index("/v1/batch/registerIntent")
    assert delegate.node.delegate_server.status().problem is None


@pytest.mark.rule("D16")
@pytest.mark.parametrize("knows_an_older_id", [False, True])
def test_an_intent_whose_id_was_lost_is_replaced_while_a_batch_waits_for_it(
    world, delegate, owner, knows_an_older_id
):
    request = owner.delegates(5_000, wait=0 if knows_an_older_id else 10)
    if knows_an_older_id:
        world.operator.faults.bad_tree_signature = True
        assert world.run_until(lambda: failed_batches(world), 120)
        world.operator.faults.clear()
    delegate.process.intercept = lose = losing("/registerIntent", Fault.LOSE_REPLY, times=1)
    assert world.run_until(lambda: outcome(delegate, request) == ("renewed", ""), 600)
    assert lose.hits == 1 and len(owner.unspent()) == 1
    world.operator._context.check_not_banned(owner.script)


@pytest.mark.rule("D16")
def test_after_a_restart_it_acknowledges_a_queued_intent_by_its_stored_id(world, delegate, owner):
    world.operator.configure(min_intents=2, gather_seconds=40)
    request = owner.delegates(5_000, wait=0)
    world.run(5)
    assert outcome(delegate, request) == ("queued", "")
    delegate.restart()
    world.run(60)
    assert outcome(delegate, request) == ("renewed", "")
    assert not failed_batches(world)


@pytest.mark.rule("D17")
def test_requests_that_have_gone_bad_do_not_fail_the_others(world, delegate):
    spent, banned, unheard, sound = (Owner(world, delegate, number) for number in (1, 2, 3, 4))
    requests = [each.delegates(5_000, wait=10) for each in (spent, banned, unheard, sound)]
    spend_elsewhere(world, requests[0])
    for _ in range(3):
        world.operator._context.convict([banned.script], "batch", "an earlier one")
    lost = []

    def lose_one_ack(subject):
        if is_request(subject, "/ack") and lost in ([], [subject.body]):
            lost.append(subject.body)
            return Fault.LOSE
        return None

    delegate.process.intercept = lose_one_ack
    world.run(60)
    assert [outcome(delegate, request) for request in requests] == [
        ("cancelled", "coin_spent"),
        ("waiting", "vtxo_banned"),
        ("renewed", ""),
        ("renewed", ""),
    ]
    assert len({standing(delegate, each)["commitmentTxid"] for each in requests[2:]}) == 2
    world.run(700)
    assert outcome(delegate, requests[1]) == ("renewed", "") and not failed_batches(world)


@pytest.mark.rule("D17")
def test_a_spent_coin_cancels_its_request_long_before_it_is_due(world, delegate, monkeypatch):
    monkeypatch.setattr("arknode.actors.delegate.actor.PAGE", 2)
    requests = [Owner(world, delegate, n).delegates(5_000, 600, wait=DAY) for n in range(1, 6)]
    last = max(requests, key=lambda request: request.id)
    spend_elsewhere(world, last)
    world.run(620)
    assert [each.id for each in delegate.requests("cancelled")] == [last.id]
    assert len(delegate.requests("waiting")) == 4


@pytest.mark.rule("D17")
def test_a_coin_that_expired_meanwhile_is_recovered_without_its_forfeit(world, delegate, owner):
    request = owner.delegates(5_000)
    delegate.kill()
    world.advance(8 * DAY)
    delegate.restart()
    world.run(60)
    assert outcome(delegate, request) == ("renewed", "")
    assert calls(delegate, "/submitForfeitTxs") == 0
    assert [coin.output.amount for coin in owner.unspent()] == [5_000]


@pytest.mark.rule("DF3")
@pytest.mark.parametrize("when", ["waiting", "queued"])
def test_new_terms_keep_a_request_out_of_batches_until_it_is_signed_anew(
    world, delegate, owner, when
):
    world.operator.configure(min_intents=2, gather_seconds=20)
    coins = owner.coins(5_000)
    stale = owner.request(coins, wait=5)
    assert post(delegate, stale) == (200, {})
    world.run(10 if when == "queued" else 1)
    assert outcome(delegate, stale) == (when, "")
    world.operator.change_forfeit_address()
    world.run(60)
    assert outcome(delegate, stale) == ("failed", "terms_changed")
    assert calls(delegate, "/ack") == convictions(world) == 0
    assert post(delegate, stale)[1]["reason"] == "forfeit_mismatch"

    anew = owner.request(coins, wait=stale.intent.valid_at - world.now)
    assert anew.id == stale.id and post(delegate, anew) == (200, {})
    world.run(60)
    assert outcome(delegate, anew) == ("renewed", "") and convictions(world) == 0


@pytest.mark.rule("DF2")
def test_both_fees_are_paid_and_a_request_that_underpays_either_is_refused(world):
    fees = FeePrograms(offchain_input="amount * 0.01", offchain_output="20.0")
    world.operator.configure(fees=fees)
    delegate = world.delegate(fee=400)
    owner = Owner(world, delegate)
    coins = owner.coins(4_321)
    for options, reason in [
        ({"operator_fee": 83}, "operator_fee_too_low"),
        ({"operator_fee": 84, "fee": 399}, "delegate_fee_too_low"),
    ]:
        status, error = post(delegate, owner.request(coins, **options))
        assert (status, error["code"], error["reason"]) == (500, 9, reason)
    assert post(delegate, owner.request(coins, wait=0, operator_fee=84)) == (200, {})
    world.run(60)
    assert [coin.output.amount for coin in owner.unspent()] == [4_321 - 400 - 84]
    assert delegate.node.balance().total == delegate.requests()[0].fee == 400


def test_dropping_out_of_batch_after_batch_gets_no_owner_banned(world, delegate, owner):
    requests = [owner.delegates(amount, wait=5) for amount in (5_000, 6_000, 7_000)]
    delegate.process.intercept = lambda it: Fault.LOSE if is_request(it, "/submitNonces") else None
    for _ in range(70):
        world.run(10)
        world.operator._context.check_not_banned(owner.script)
    assert len(failed_batches(world)) >= 4
    delegate.process.intercept = None
    world.run(300)
    assert {outcome(delegate, request) for request in requests} == {("renewed", "")}


def test_twin_requests_of_one_crowded_script_each_get_a_leaf(world):
    delegate = world.delegate(max_batch=4)
    owner = Owner(world, delegate)
    for coin in owner.coins(*[5_000] * 6):
        assert post(delegate, owner.request([coin], wait=20)) == (200, {})
    world.run(60)
    sizes = [len(batch.intents) for batch in world.operator.records.batches.values()]
    assert [size for size in sizes if size] == [4, 1, 1]
    assert len(delegate.requests("renewed")) == len(owner.unspent()) == 6


def test_it_stops_only_once_its_batch_is_over_and_a_plain_node_starts_none(world, delegate, owner):
    first, second = owner.delegates(5_000, wait=0), owner.delegates(6_000, wait=100)
    assert world.run_until(lambda: calls(delegate, "/submitNonces") == 1)
    delegate.service.stop()
    assert outcome(delegate, first) == ("renewed", "")
    delegate.process.on_start = lambda: None
    delegate.process.restart()
    world.run(200)
    assert outcome(delegate, second) == ("waiting", "")
    assert post(delegate, owner.request(owner.coins(900)))[0] == 503


def test_all_that_it_kept_is_dropped_once_the_new_coin_has_expired(world):
    delegate = world.delegate(keep_days=1)
    request = Owner(world, delegate).delegates(5_000, wait=0)
    world.run(5)
    world.advance(7.5 * DAY)
    world.run(700)
    assert standing(delegate, request)["branches"]
    world.advance(DAY)
    world.run(700)
    assert call(delegate, "GET", f"/v1/delegate/requests/{request.id}")[0] == 404
    with delegate.process.store.read() as view:
        left = [(key, value) for key, value in view.scan(b"ark.delegate_")]
    assert left and all(key.startswith(b"counts/") and value == b"0" for key, value in left)


@pytest.mark.rule("D15", "D16")
def test_a_restart_after_any_commit_loses_no_request_and_no_branch(world):
    delegate, numbers = world.delegate(batch_size=1), iter(range(1, 999))

    def renew(node):
        owner = Owner(world, delegate, next(numbers))
        request = owner.request(owner.coins(5_000), wait=0)
        for _ in range(2):
            with contextlib.suppress(TransportError):
                if post(delegate, request) == (200, {}):
                    break
            world.settle()

        def is_renewed():
            return outcome(delegate, request) == ("renewed", "")

        assert world.run_until(is_renewed, 400)
        world.run(11)
        return owner, request

    def check(node, result):
        owner, request = result
        (coin,), found = owner.unspent(), standing(delegate, request)
        assert Psbt.from_base64(found["branches"][-1]["treeTxs"][-1]).txid == coin.outpoint.txid
        world.operator._context.check_not_banned(owner.script)

    assert crash_at_every_commit(lambda: delegate.node, renew, check) >= 20
    assert_audited(delegate.node)
