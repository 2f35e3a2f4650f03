from functools import partial

import pytest

from arknode.protocol.intent import IntentKind
from arknode.protocol.tx import TxOut
from tests.devnet.client import Client, Participant, read, refused, run
from tests.devnet.coins import MINE


def test_deposit_boards_refreshes_pays_and_leaves(devnet, alice, bob):
    deposit = alice.deposit(50_000)
    boarded = run(alice.join([deposit], [alice.output(50_000)]))
    assert devnet.chain.outspend(deposit.outpoint).txid == boarded.txid
    assert devnet.chain.confirmations(boarded.txid) == 6

    refreshed = run(alice.join(boarded.new_coins, [alice.output(50_000)]))
    (old,) = alice.vtxos(spentOnly=True)
    assert old["settledBy"] == refreshed.txid
    assert old["spentBy"] in devnet.operator.records.forfeits

    _, change = alice.pay(refreshed.new_coins, (bob, 20_000), (alice, 30_000))
    left = run(alice.join([change], onchain=[TxOut(30_000, MINE)]))
    assert [coin.outpoint for coin in devnet.chain.utxos(MINE)] == [f"{left.txid}:0"]
    assert (alice.amounts(spendableOnly=True), bob.amounts()) == ([], [20_000])


def test_batch_waits_for_its_intents_and_tells_each_only_its_own_branch(devnet, operator):
    operator.configure(min_intents=5)
    clients = [Client(devnet, f"client {number}") for number in range(5)]
    coins = [client.granted(1_000, 2_000) for client in clients]
    first = run(clients[0].join(coins[0], onchain=[TxOut(3_000, MINE)]))
    assert first.batch_id is None
    rest = [c.join(own, [c.output(3_000)]) for c, own in zip(clients[1:], coins[1:], strict=True)]
    run(first, *rest)
    assert {each.txid for each in rest} == {first.txid} != {None}
    assert [len(each.nodes[0]) for each in (first, *rest)] == [0, 3, 3, 3, 3]
    assert [set(each.assigned) for each in rest] == [{c.outpoint for c in own} for own in coins[1:]]


def test_on_chain_output_takes_index_0_and_connectors_stay_at_1(devnet, alice):
    left = run(alice.join(alice.granted(*[1_000] * 6), onchain=[TxOut(6_000, MINE)]))
    paid, connectors, _ = devnet.chain.transaction(left.txid).tx.outputs
    assert (paid, connectors.amount) == (TxOut(6_000, MINE), 6 * 330)
    assert "treeSigningStarted" not in dict(left.events)


def test_empty_leaves_put_a_second_dust_output_in_the_tree_as_arkd_does(operator, alice, bob):
    operator.configure(empty_leaves=True)
    mine, theirs = alice.granted(1_000), bob.granted(2_000)
    stays = alice.join(mine, [alice.output(1_000)])
    run(stays, bob.join(theirs, onchain=[TxOut(2_000, MINE)]))
    assert [output.amount for output in stays.path[0].outputs] == [1_000, 0, 0]


def test_lone_intent_waits_no_longer_than_the_gathering_time(devnet, operator, alice):
    operator.configure(min_intents=2, gather_seconds=7)
    waiting = run(alice.join(alice.granted(1_000), [alice.output(1_000)]))
    assert devnet.next_deadline() == devnet.clock.now() + 7
    devnet.advance(7)
    assert run(waiting).txid


def test_absent_intent_delays_the_batch_and_can_then_be_deleted(devnet, operator, alice, bob):
    coins, others = alice.granted(1_000), bob.granted(2_000)
    absent = alice.join(coins, [alice.output(1_000)], quit_at="batchStarted")
    present = run(bob.join(others, [bob.output(2_000)]), absent)
    delete = alice.proof(IntentKind.DELETE, coins)
    with refused("INVALID_INTENT_PROOF", "no matching intents"):
        alice.post("/v1/batch/deleteIntent", intent=delete)
    with refused("VTXO_ALREADY_REGISTERED", status=409):
        alice.pay(coins, (bob, 1_000))
    devnet.advance(12.5)
    assert run(present, absent).txid
    assert [intent.id for intent in operator.queued] == [absent.intent_id]
    found = alice.post("/v1/intent", intent=alice.proof(IntentKind.GET_INTENT, coins))
    assert [each["proof"] for each in found["intents"]] == [operator.queued[0].proof]
    alice.post("/v1/batch/deleteIntent", intent=delete)
    alice.pay(coins, (bob, 1_000))
    assert not operator.records.convictions


def test_orphaned_deposit_intent_is_a_duplicate_that_only_its_id_resumes(devnet, alice):
    deposit = [alice.deposit(5_000)]
    orphan = run(alice.join(deposit, [alice.output(5_000)], quit_at="batchStarted"))
    devnet.advance(13)
    assert "not enough intent confirmations" in run(orphan).failure
    orphan.stream.close()
    assert devnet.next_deadline() is None
    with refused("INTERNAL_ERROR", "duplicated input", status=500):
        alice.register(deposit, [alice.output(5_000)])
    with refused("INVALID_INTENT_PROOF"):
        alice.post("/v1/batch/deleteIntent", intent=alice.proof(IntentKind.DELETE, deposit))
    orphan.stream, orphan.quit_at = alice.get("/v1/batch/events", topics=alice.key.hex()), None
    devnet.advance(5)
    assert run(orphan).txid


@pytest.mark.parametrize(
    ("quit_at", "boards", "reason"),
    [
        ("treeSigningStarted", False, "(nonce collection), collected 1/2"),
        ("treeNonces", False, "(signatures collection), collected 1/2"),
        ("batchFinalization", False, "missing forfeit transactions"),
        ("batchFinalization", True, "missing boarding inputs signatures"),
    ],
)
def test_client_that_vanishes_fails_the_batch_and_alone_is_convicted(
    devnet, operator, alice, bob, quit_at, boards, reason
):
    coins, others = [alice.deposit(1_000)] if boards else alice.granted(1_000), bob.granted(2_000)
    quitter = alice.join(coins, [alice.output(1_000)], quit_at=quit_at)
    honest = run(bob.join(others, [bob.output(2_000)]), quitter)
    devnet.advance(25)
    assert reason in run(honest, quitter).failure
    assert list(operator.records.convictions) == [coins[0].output.script.hex()]
    assert operator.queued == []
    assert run(bob.join(others, [bob.output(2_000)])).txid


def test_three_wrong_partial_signatures_ban_the_script_for_a_while(devnet, alice, bob):
    coin, other = alice.granted(1_000, 2_000)
    for _ in range(3):
        cheat = alice.join([coin], [alice.output(1_000)])

        def send_wrong(cheat=cheat):
            cheat.partials = dict.fromkeys(cheat.partials, bytes(31) + b"\x01")
            Participant.send_partials(cheat)

        cheat.send_partials = send_wrong
        assert "musig2 signatures are invalid" in run(cheat).failure
    with refused("VTXO_BANNED"):
        alice.register([coin], [alice.output(1_000)])
    with refused("VTXO_BANNED"):
        alice.pay([other], (bob, 2_000))
    devnet.advance(300)
    alice.pay([other], (bob, 2_000))


@pytest.mark.parametrize("boards", [False, True])
def test_wrong_signature_on_a_forfeit_or_deposit_settles_nothing(devnet, operator, alice, boards):
    coins = [alice.deposit(1_000)] if boards else alice.granted(1_000)
    cheat, settled = alice.join(coins, [alice.output(1_000)]), len(operator.records.commitments)
    alice.signed = lambda psbt, at: psbt.signed([alice.key[1:]], lambda *_: b"\x01" * 64, at)
    if boards:
        with refused("INVALID_BOARDING_INPUT_SIG"):
            run(cheat)
    else:
        assert "invalid forfeit txs signature" in run(cheat).failure
    devnet.advance(30)
    assert len(operator.records.commitments) == settled
    assert alice.vtxos(spentOnly=True) == []


def test_intent_whose_deposit_is_gone_is_dropped_without_an_event(devnet, operator, alice):
    deposit = [alice.deposit(1_000)]
    run(alice.join(deposit, [alice.output(1_000)]))
    late = run(alice.join(deposit, [alice.output(1_000)]))
    assert ([name for name, _ in late.events], operator.queued) == (["streamStarted"], [])


def test_topics_can_be_given_after_the_stream_opens(alice):
    coins = alice.granted(1_000)
    joined = alice.join(coins, [alice.output(1_000)])
    ((_, started),) = read(joined.stream)
    update = partial(alice.post, "/v1/batch/updateTopics", streamId=started["id"])
    assert update(overwrite={"topics": ["x"]})["allTopics"] == ["x"]
    topics = [alice.key.hex(), coins[0].outpoint]
    assert update(modify={"addTopics": topics, "removeTopics": ["x"]})["allTopics"] == topics
    assert run(joined).txid
