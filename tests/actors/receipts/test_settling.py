"""Every receipt ends in one `settled` or in `lost`, and says whose it is."""

from dataclasses import replace

import pytest

from arknode import Policy
from arknode.adapters.arkade import parse
from arknode.devnet.profile import MAINNET
from arknode.protocol.address import onchain_script
from arknode.protocol.fees import FeePrograms
from arknode.protocol.onchain import Coin, Draft
from arknode.protocol.tx import TxOut
from arknode.sim.world import World
from arknode.storage.receipts import CARRIERS
from tests.books import DAY, assert_audited, crash_at_every_commit, retried
from tests.probes import kinds
from tests.scenes import restored


def told(node, kind="settled"):
    return [(event.label, event.amount) for event in node.events() if event.kind == kind]


def finalities(node):
    return [movement.finality for movement in reversed(node.history()) if movement.finality]


def pay(payer, payee, *amounts, **how):
    addresses = [payee.receive(f"for-{amount}") for amount in amounts]
    payer.send(list(zip(addresses, amounts, strict=True)), **how).result()
    payee.sync()
    return addresses


def mine(world, node, blocks=1):
    world.chain.mine(blocks)
    node.sync()


def is_following(node):
    with node.process.store.read() as view:
        return not CARRIERS.is_empty(view)


@pytest.fixture
def payer(alice):
    alice.grant(1_000_000)
    return alice


def test_one_payment_to_two_addresses_is_settled_for_each_by_the_refresh(world, payer, bob):
    first, second = pay(payer, bob, 1_000, 2_000)
    wanted = [(first, "for-1000", 1_000), (second, "for-2000", 2_000)]
    for found in (bob.events(), bob.history(), bob.vtxos()):
        assert sorted((it.address, it.label, it.amount) for it in found) == sorted(wanted)
    assert {event.finality for event in bob.events()} == {"preconfirmed"}

    bob.refresh(all=True, merge=True).result()
    mine(world, bob, 6)
    bob.refresh(all=True).result()
    settled = [event for event in bob.events() if event.kind == "settled"]
    assert sorted((it.address, it.label, it.amount) for it in settled) == sorted(wanted)
    assert {it.operation for it in settled} == {it.id for it in bob.history(kind="receive")}
    assert (finalities(bob), is_following(bob)) == (["settled"] * 2, False)
    assert_audited(bob)


def test_spent_receipt_waits_for_all_its_change(world, payer, bob):
    pay(payer, bob, 10_000)
    bob.send(payer.address(), 1_000).result()
    bob.send([(payer.address(), 1_000), (bob.address(), 3_000)]).result()
    small, large = sorted(bob.vtxos(), key=lambda coin: coin.amount)
    bob.refresh([large.outpoint]).result()
    assert told(bob) == []
    assert_audited(bob)
    bob.send(payer.address(), all=True, vtxos=[small.outpoint]).result()
    world.settle()
    assert told(bob) == [("for-10000", 10_000), ("", 3_000)]


def test_settled_comes_once_whichever_commit_a_restart_follows(world, payer):
    bob, count = world.wallet("bob", batch_size=1), 0

    def scene():
        pay(payer, bob, 5_000)
        return bob

    def flow(node):
        return retried(lambda: node.send(payer.address(), all=True, key=f"away-{count}").result())

    def check(node, _):
        nonlocal count
        count += 1
        world.settle()
        assert told(node) == [("for-5000", 5_000)] * count

    assert crash_at_every_commit(scene, flow, check) > 5


def test_reorg_lowers_finality_and_repeats_no_event(world, payer, bob):
    pay(payer, bob, 1_000)
    world.chain.auto_mine = False
    bob.refresh(all=True).wait()
    mine(world, bob)
    assert finalities(bob) == ["settled"]
    world.chain.reorg(1, remine=False)
    bob.sync()
    assert finalities(bob) == ["preconfirmed"]
    mine(world, bob)
    assert (finalities(bob), told(bob)) == (["settled"], [("for-1000", 1_000)])


def test_batch_is_as_deep_as_the_policy_says(world, payer):
    bob = world.wallet("bob", policy=Policy(settle_confirmations=3))
    world.chain.auto_mine = False
    payer.send(bob.receive("for-1000"), 1_000, in_round=True).wait()
    mine(world, bob, 2)
    assert (finalities(bob), told(bob)) == (["confirmed"], [])
    mine(world, bob)
    assert told(bob) == [("for-1000", 1_000)]


def test_receipt_says_that_it_has_expired_and_is_settled_once_recovered(world, payer):
    bob = world.wallet("bob", automatic=False)
    pay(payer, bob, 1_000)
    late = bob.receive("late")
    payer.send(late, 2_000).result()
    payer.close(wait=False)
    world.advance(world.operator.settings.batch_expiry + DAY)
    bob.sync()
    assert [e.finality for e in bob.events() if e.kind == "received"] == ["preconfirmed", "expired"]
    assert (finalities(bob), told(bob, "expired")) == (["expired"] * 2, [("for-1000", 1_000)])
    bob.refresh(all=True).result()
    bob.sync()
    assert sorted(told(bob)) == [("for-1000", 1_000), ("late", 2_000)]


@pytest.mark.parametrize("kind", ["boarding", "onchain"])
def test_deposit_is_dated_by_its_block_and_settled_when_final(world, kind):
    bob = world.wallet("bob")
    address = bob.receive("cash", **{kind: True})
    script, world.chain.auto_mine = onchain_script(address, bob.network), False
    bob.close()
    world.chain.fund(script, 50_000)
    world.chain.mine(1)
    paid = world.now
    world.clock.advance(3 * 3600)
    bob = world.wallet("bob")
    bob.sync()
    (event,), (coin,) = bob.events(), bob.onchain_coins()
    assert (event.address, event.finality, coin.address) == (address, "confirmed", address)
    assert coin.paid_at == event.paid_at == pytest.approx(paid, abs=60)
    assert coin.created_at == event.at >= paid + 3 * 3600 - 1
    mine(world, bob, 4)
    assert told(bob) == []
    mine(world, bob)
    assert (told(bob), is_following(bob)) == ([("cash", 50_000)], False)


def test_deposit_that_a_reorg_drops_is_lost(world, bob):
    world.chain.auto_mine = False
    outpoint = bob.deposit(50_000)
    mine(world, bob)
    world.chain.reorg(1, drop=[outpoint.txid])
    mine(world, bob, 6)
    assert kinds(bob) == ["deposited", "reorged", "failed", "lost"]
    assert (told(bob, "lost"), finalities(bob)) == ([("", 50_000)], ["lost"])


@pytest.mark.parametrize(("error", "dated"), [(0, 600), (-DAY, 0), (DAY, 600 + 3 * 3600)])
def test_time_of_payment_is_the_operators_within_what_we_know(
    world, payer, bob, monkeypatch, error, dated
):
    def misdated(page):
        rows = honest(page).items()
        return {at: replace(row, created_at=row.created_at + error) for at, row in rows}

    address, issued, honest = bob.receive(), world.now, parse.vtxos
    bob.close()
    world.run(600)
    payer.send(address, 1_000).result()
    payer.close()
    world.clock.advance(3 * 3600)
    monkeypatch.setattr(parse, "vtxos", misdated)
    bob = world.wallet("bob")
    bob.sync()
    for it in (*bob.events(), *bob.history(), *bob.vtxos()):
        assert it.paid_at == pytest.approx(issued + dated, abs=5)
    assert bob.history()[0].created_at == pytest.approx(world.now, abs=5)


def test_spent_receipt_is_lost_with_the_commitment_under_it(world):
    bob = world.wallet("bob", policy=Policy(settle_confirmations=6))
    world.chain.auto_mine = False
    (coin,) = world.operator.grant([TxOut(50_000, bob.script())], confirmations=1)
    bob.sync()
    bob.send(world.wallet("other").address(), 1_000).result()
    commitment = world.chain.transaction(coin.commitment_txids[0])
    world.operator.stop()
    world.chain.reorg(1, drop=[commitment.tx.txid])
    taken = Coin(commitment.tx.inputs[0].outpoint, commitment.prevouts[0])
    draft = Draft((taken,), (TxOut(1_000, taken.output.script),))
    world.chain.mine_block([world.operator._context.wallet.sign(draft)])
    mine(world, bob, 6)
    assert (told(bob), told(bob, "lost")) == ([], [("", 50_000)])


def test_restore_books_each_address_and_tells_only_of_later_settlement(world, payer, bob):
    addresses = pay(payer, bob, 1_000, 2_000)
    bob.send(payer.address(), 1_000).result()
    world.run(5)
    again = restored(world, bob)
    found = {it.address: (it.amount, it.finality) for it in again.history(kind="receive")}
    assert found == {addresses[0]: (1_000, "settled"), addresses[1]: (2_000, "preconfirmed")}
    assert kinds(again) == []
    again.refresh(all=True).result()
    again.sync()
    assert told(again) == [("", 2_000)]


def test_policy_settles_large_receipts_alone(world, payer):
    bob = world.wallet("bob", policy=Policy(settle_above=5_000))
    pay(payer, bob, 5_000, 5_001)
    world.run(60)
    assert told(bob) == [("for-5001", 5_001)]


def test_receipt_taken_in_without_automatic_work_is_settled_by_the_next_node(world, payer):
    policy = Policy(settle_above=5_000)
    bob = world.wallet("bob", policy=policy, automatic=False)
    pay(payer, bob, 9_000)
    bob.send(payer.address(), 1_000).result()
    world.run(60)
    assert told(bob) == []
    bob.close()
    bob = world.wallet("bob", policy=policy)
    world.run(60)
    assert told(bob) == [("for-9000", 9_000)]


@pytest.mark.parametrize(("when_free", "fee"), [(False, 200), (True, 0)])
def test_policy_waits_out_mainnets_gap_and_pays_its_fee_only_if_let(tmp_path, when_free, fee):
    def live(hours):
        for _ in range(hours):
            world.advance(3_580)
            world.run(20)

    with World(tmp_path, settings=MAINNET.settings) as world:
        payer = world.wallet("payer")
        bob = world.wallet("bob", policy=Policy(settle_above=1, settle_when_free=when_free))
        payer.grant(1_000_000)
        world.advance(20 * 3600)
        pay(payer, bob, 100_000)
        payer.close()
        live(3)
        assert (told(bob), bob.balance().spendable) == ([], 100_000)
        live(3)
        assert bool(told(bob)) is not when_free
        live(20 * when_free)
        assert (told(bob), bob.balance().spendable) == ([("for-100000", 100_000)], 100_000 - fee)
        assert len(bob.history()) <= 3 and "failed" not in kinds(bob)


def test_fee_for_large_change_is_capped_by_the_receipt(world, payer):
    bob = world.wallet("bob", policy=Policy(settle_above=1), automatic=False)
    bob.grant(5_000_000)
    pay(payer, bob, 1_000)
    bob.send(payer.address(), 2_000, vtxos=[coin.outpoint for coin in bob.vtxos()]).result()
    world.operator.configure(fees=FeePrograms("amount * 0.002", "", "", ""))
    bob.sync()
    bob.close()
    bob = world.wallet("bob", policy=Policy(settle_above=1))
    world.run(60)
    assert bob.history(kind="refresh") == []
    assert [event.code for event in bob.events() if event.kind == "warning"] == ["fee_too_high"]
