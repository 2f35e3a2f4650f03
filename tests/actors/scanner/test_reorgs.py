"""Rivals, reorgs above the final depth and below it, and chain sources that mislead."""

import json

import pytest

from arknode import Refused
from arknode.adapters.transport import Reply
from arknode.messages.scanner import SCANNER, Eventuality, Fate, LookNow
from arknode.storage.coins import VTXOS
from tests.actors.round.test_reorgs import spend_its_inputs
from tests.actors.scanner.scenes import STRANGER, Owner, cursors, expect, mine, rivals, watched
from tests.books import assert_at_rest, outside_address
from tests.probes import events, stored


def codes(synced):
    return [problem.code for problem in synced.problems]


def test_rival_is_reported_at_once_and_again_when_final(world):
    alice, owner = watched(world)
    ours, theirs = rivals(world)
    expect(alice, ours.txid, [ours.inputs[0].outpoint])
    world.chain.broadcast(theirs)
    alice.sync()
    assert [(news.fate, news.rival) for news in owner.news] == [(Fate.UNSEEN, theirs.txid)]
    mine(world, alice, 5)
    assert len(owner.news) == 1
    mine(world, alice)
    assert [(news.fate, news.rival) for news in owner.news[1:]] == [(Fate.DEAD, theirs.txid)]


@pytest.mark.rule("FF19")
def test_rival_that_a_reorg_removes_kills_nothing(world):
    alice, owner = watched(world)
    ours, theirs = rivals(world)
    expect(alice, ours.txid)
    expect(alice, ours.txid, [ours.inputs[0].outpoint])
    world.chain.broadcast(theirs)
    mine(world, alice, 5)
    world.chain.reorg(5, [theirs.txid])
    alice.sync()
    assert [news.rival for news in owner.news] == [theirs.txid, ""]
    world.chain.broadcast(ours)
    mine(world, alice, 6)
    assert owner.fates(ours.txid)[2:] == [Fate.CONFIRMED, Fate.FINAL]


@pytest.mark.rule("E1", "FF19")
def test_depth_counts_from_the_new_block_after_a_reorg(world):
    alice, owner = watched(world)
    txid = world.chain.fund(STRANGER, 1_000).txid
    expect(alice, txid)
    mine(world, alice, 5)
    world.chain.reorg(5, remine=False)
    assert codes(alice.sync()) == []
    mine(world, alice, 5)
    assert owner.fates(txid) == [Fate.CONFIRMED, Fate.MEMPOOL, Fate.CONFIRMED]
    mine(world, alice)
    assert (owner.news[-1].fate, owner.news[-1].block.height) == (
        Fate.FINAL,
        world.chain.height - 5,
    )


def test_look_that_straddles_a_reorg_is_not_believed(world):
    alice, owner = watched(world)
    txid = world.chain.fund(STRANGER, 1_000).txid
    expect(alice, txid)
    world.chain.mine(6)
    reorgs, paths = [], []

    def reorg_once(request):
        if f"/tx/{txid}/status" in paths and not reorgs:
            reorgs.append(world.chain.reorg(6, remine=False))
        paths.append(request.path)

    alice.process.intercept = reorg_once
    assert codes(alice.sync()) == []
    assert owner.fates(txid) == [Fate.MEMPOOL]


def test_source_that_names_a_block_outside_its_chain_makes_nothing_final(world):
    alice, owner = watched(world)
    txid = world.chain.fund(STRANGER, 1_000).txid
    expect(alice, txid)
    (old,) = world.chain.mine(1)
    world.chain.reorg(1, [txid])
    status = {"block_height": old.height, "block_hash": old.hash, "block_time": old.time}
    stale = Reply(200, json.dumps({"confirmed": True, **status}).encode())
    alice.process.intercept = lambda x: stale if x.path.endswith("/status") else None
    assert codes(mine(world, alice, 8)) == ["chain_unreachable"]
    assert owner.news == []


def test_source_that_lags_is_not_taken_for_a_deep_reorg(world, alice):
    old = Reply(200, world.chain.tip.hash.encode())
    mine(world, alice, 20)
    before, missing = cursors(alice), Reply(404, b"Block not found")
    alice.process.intercept = lambda x: (
        old if x.path.endswith("/tip/hash") else missing if "/block-height/" in x.path else None
    )
    (problem,) = alice.sync().problems
    assert "is behind" in problem.message and cursors(alice) == before
    alice.process.intercept = None
    assert codes(alice.sync()) == []


def test_look_does_not_overrule_an_owner_who_filed_after_it_began(world):
    alice, owner = watched(world)
    txid = world.chain.fund(STRANGER, 1_000).txid
    alice.process.ask(SCANNER, Eventuality(txid, "owner/first"))
    alice.process.ask(SCANNER, LookNow())
    world.chain.mine(1)
    block = alice.process.env.chain.sighting(txid).block
    alice.process.ask(SCANNER, Eventuality(txid, Owner.kind, fate=Fate.CONFIRMED, block=block))
    unmined = Reply(200, b'{"confirmed": false, "status": {"confirmed": false}}')
    alice.process.intercept = lambda x: unmined if txid in x.path else None
    world.settle()
    assert owner.fates(txid) == [Fate.MEMPOOL]  # The first owner's alone.


def test_deep_reorg_stops_spending_until_it_is_accepted(world, alice, bob):
    alice.grant(50_000, 20_000)
    paid = alice.send(bob.address(), 1_000, key="before").result()
    mine(world, alice, 20)
    world.chain.reorg(6)
    assert codes(alice.sync()) == ["deep_reorg"]
    assert [event.code for event in events(alice, "warning")] == ["deep_reorg"]
    alice.process.restart()
    for spend in (
        lambda: alice.send(bob.address(), 1_000),
        lambda: alice.leave(outside_address(), all=True),
    ):
        with pytest.raises(Refused, match="accept-reorg") as refusal:
            spend()
        assert refusal.value.code == "deep_reorg"
    assert alice.send(bob.address(), 1_000, key="before").id == paid.id
    assert alice.refresh(all=True, dry_run=True).movement.inputs

    alice.accept_reorg()
    alice.send(bob.address(), 1_000).result()
    assert codes(alice.sync()) == []
    assert_at_rest(alice)


def test_deep_reorg_is_not_accepted_while_a_final_transaction_is_missing(world, alice, bob):
    world.operator.configure(rebroadcast=False)
    alice.grant(20_000)
    fork = world.chain.height
    (lost,) = alice.grant(50_000)
    (commitment,) = stored(alice, lambda view: VTXOS.need(view, lost).vtxo.commitments)
    raw = world.chain.transaction(commitment).tx
    world.chain.reorg(world.chain.height - fork, [commitment])
    alice.sync()
    assert (alice.balance().spendable, alice.balance().pending) == (20_000, 50_000)
    with pytest.raises(Refused, match=commitment):
        alice.accept_reorg()

    alice.accept_reorg(force=True)
    alice.send(bob.address(), 20_000).result()
    world.chain.broadcast(raw)
    mine(world, alice)
    assert alice.balance().spendable == 50_000


def test_coin_is_written_off_when_its_final_commitment_is_double_spent(world, alice):
    world.operator.configure(rebroadcast=False)
    alice.grant(20_000)
    fork = world.chain.height
    (lost,) = alice.grant(50_000)
    (commitment,) = stored(alice, lambda view: VTXOS.need(view, lost).vtxo.commitments)
    raw = world.chain.transaction(commitment).tx
    world.chain.reorg(world.chain.height - fork, [commitment])
    spend_its_inputs(world, raw)
    mine(world, alice, 6)
    alice.sync()
    assert (alice.balance().spendable, alice.balance().pending) == (20_000, 0)
    assert [it.problem.code for it in alice.history(status="failed")] == ["commitment_dead"]


def test_queued_payouts_wait_out_a_deep_reorg(world, alice):
    alice.deposit(50_000, onchain=True)
    mine(world, alice, 20)
    payout = alice.queue_payment(outside_address(), 10_000)
    world.chain.reorg(6)
    alice.sync()
    assert world.chain.mempool() == []
    alice.accept_reorg()
    alice.sync()
    mine(world, alice)
    assert payout.status == "successful"
