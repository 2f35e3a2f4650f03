"""What the owner makes of a renewal, however and whenever it hears of it."""

import shutil
from dataclasses import replace

import pytest

from arknode.protocol.fees import FeePrograms
from tests.actors.delegation.scenes import (
    HOUR,
    assert_sound,
    comes_back,
    delegated,
    due_at,
    hiding,
    kinds,
    last_event,
    renewals,
    renewed_while_off,
    until,
)
from tests.books import DAY, SPREAD, crash_at_every_commit, retried


@pytest.mark.rule("D4", "D9", "D10", "D12")
def test_off_for_twelve_days_of_a_seven_day_batch_and_nothing_is_lost(world, alice):
    delegate = delegated(world, alice, 60_000, 40_000)
    start, old, seen = world.now, alice.vtxos(), last_event(alice)
    assert old[0].expires_at <= start + 7 * DAY
    assert start + 12 * DAY < alice.health().off_until < start + 13 * DAY
    promised, commitment = alice.health().off_until, renewed_while_off(world, alice)
    until(world, start + 12 * DAY)
    assert all(world.operator.records.vtxos[coin.outpoint].spent for coin in old)
    comes_back(world, alice)

    (renewal,) = renewals(alice)
    assert (renewal.kind, renewal.amount, renewal.fee) == ("refresh", -500, 500)
    assert (set(renewal.inputs), renewal.txid) == ({c.outpoint for c in old}, commitment)
    assert world.operator.records.vtxos[renewal.outputs[0]].expires_at >= promised + 6 * HOUR
    assert not {"received", "spent_elsewhere", "failed", "warning"} & set(kinds(alice, seen))
    # The renewed coin was itself due by then, so the wallet has refreshed it.
    (coin,) = alice.vtxos()
    assert coin.expires_at > world.now + 6 * DAY and not coin.on_trust
    world.run(300)
    assert alice.delegation.status().delegated == 99_500
    assert delegate.node.balance().total == 500
    assert_sound(alice, 99_500)


@pytest.mark.rule("DF2", "D3", "D10", "D12")
def test_both_fees_are_booked_once_and_the_new_coin_can_exit_alone(world, alice):
    world.operator.configure(
        fees=FeePrograms(offchain_input="amount * 0.01", offchain_output="20.0")
    )
    alice.sync()
    delegated(world, alice, 4_321, fee=400)
    renewed_while_off(world, alice)
    comes_back(world, alice, days=2)
    alice.sync(full=True)

    (renewal,), (coin,) = renewals(alice), alice.vtxos()
    assert renewal.fee == 400 + 44 + 2 * 20 and "400 sat to it, 84 to the operator" in renewal.note
    assert coin.on_trust and coin.finality == "settled"
    assert kinds(alice).count("refreshed") == kinds(alice).count("received") == 1
    statement = alice.books.statement(0, int(world.now) + 1)
    assert (statement.fees, statement.closing) == (484, 4_321 - 484)
    assert_sound(alice, 4_321 - 484)

    alice.deposit(50_000, onchain=True)
    exit = alice.exit([coin.outpoint])
    for _ in range(8):
        world.chain.mine()
        world.run(60)
    assert world.chain.confirmations(coin.outpoint.partition(":")[0]), exit


@pytest.mark.rule("D10", "D12")
def test_running_wallet_follows_renewal_after_renewal_and_change_inherits_the_trust(
    world, alice, bob
):
    delegated(world, alice, 100_000)
    for _ in range(2):
        until(world, due_at(alice))
        world.run(600)
    assert len(renewals(alice)) == 2 and kinds(alice).count("received") == 1
    alice.send(bob.address(), 9_000).wait()
    assert [coin.on_trust for coin in alice.vtxos()] == [True]
    alice.refresh(all=True).wait()
    assert [coin.on_trust for coin in alice.vtxos()] == [False]
    assert_sound(alice, 90_000)


@pytest.mark.rule("D10")
@pytest.mark.parametrize("lagging", ["spend", "new coin"])
def test_half_of_a_renewal_is_neither_a_receipt_nor_a_loss(world, alice, lagging):
    delegate = delegated(world, alice, 100_000)
    (old,), seen = alice.vtxos(), last_event(alice)
    renewed_while_off(world, alice)
    delegate.kill()
    alice.process.restart()

    def lag(row):
        if row.outpoint == old.outpoint and lagging == "spend":
            return replace(row, spent=False, spent_by="", settled_by="")
        return row if row.outpoint == old.outpoint or lagging == "spend" else None

    catch_up = hiding(alice, lag)
    world.run(600)
    assert [coin.outpoint for coin in alice.vtxos()] == [old.outpoint]
    catch_up()
    alice.sync(full=True)
    assert len(renewals(alice)) == 1
    assert not {"received", "spent_elsewhere"} & set(kinds(alice, seen))
    assert_sound(alice, 99_500)


@pytest.mark.rule("D9")
def test_payment_in_a_batch_to_a_delegated_address_is_still_a_receipt(world, alice, bob):
    delegated(world, alice, 100_000, fee=0)
    bob.grant(150_000)
    bob.send(alice.address(), 100_000, in_round=True).wait()
    alice.sync()
    assert kinds(alice).count("received") == 2 and not renewals(alice)
    assert_sound(alice, 200_000)


@pytest.mark.rule("D9", "D14")
def test_branch_that_the_indexer_withholds_comes_from_the_delegate(world, alice):
    delegate = delegated(world, alice, 100_000)
    renewed_while_off(world, alice)
    delegate.kill()
    alice.process.restart()
    operator = alice.process.env.operator
    shown = operator.virtual_txs
    operator.virtual_txs = lambda *asked: {
        txid: psbt for txid, psbt in shown(*asked).items() if psbt.inputs[0].leaves
    }
    world.run(60)
    assert "no proof" in alice.vtxos()[0].dispute and not renewals(alice)
    delegate.restart()
    alice.sync()
    assert len(renewals(alice)) == 1
    assert_sound(alice, 99_500)


@pytest.mark.rule("D9", "D11")
def test_old_coin_stays_until_the_commitment_confirms_and_returns_after_a_reorg(world, alice):
    delegated(world, alice, 100_000)
    (old,) = alice.vtxos()
    world.chain.auto_mine = False
    until(world, due_at(alice))
    world.run(300)
    assert (alice.balance().pending, renewals(alice)) == (100_000, [])

    world.chain.mine()
    world.run(120)
    (new,) = alice.vtxos()
    world.chain.reorg(1, remine=False)
    world.run(120)
    assert [coin.outpoint for coin in alice.vtxos()] == [old.outpoint]
    assert len(renewals(alice, "pending")) == 1 and alice.audit().ok

    world.chain.mine()
    world.run(600)
    assert [coin.outpoint for coin in alice.vtxos()] == [new.outpoint]
    assert [k for k in kinds(alice) if k.startswith("re")] == [
        *("received", "refreshed", "reorged", "reconfirmed")
    ]
    assert alice.delegation.status().delegated == 99_500
    assert_sound(alice, 99_500)


@pytest.mark.rule("D2", "D9")
def test_wallet_restored_from_words_books_the_renewal_of_a_request_it_never_made(world, alice):
    delegate = delegated(world, alice, 60_000, 40_000)
    due, words = due_at(alice), alice.mnemonic()
    alice.close()
    heir = world.wallet("heir", mnemonic=words)
    heir.restore(delegates=[delegate.key.hex()])
    seen = last_event(heir)
    until(world, due)
    world.run(600)
    (renewal,) = renewals(heir)
    assert (renewal.fee, len(renewal.inputs)) == (500, 2)
    assert "received" not in kinds(heir, seen)
    assert_sound(heir, 99_500)


@pytest.mark.rule("D9")
def test_old_backup_books_a_request_that_replaced_the_one_it_knows(world, alice):
    delegated(world, alice, 60_000)
    alice.backup(world.directory / "copy")
    world.run(60)
    alice.grant(40_000)
    alice.delegation.flush()
    renewed_while_off(world, alice)
    alice.close()
    shutil.rmtree(alice.directory)
    heir = world.wallet("copy")
    world.run(600)
    (renewal,) = renewals(heir)
    assert (renewal.fee, len(renewal.inputs)) == (500, 2)
    assert_sound(heir, 99_500)


@pytest.mark.rule("D5", "D10")
def test_restart_after_every_commit_of_delegating_and_of_the_return(world):
    delegate, count = world.delegate(fee=500), iter(range(1000))

    def funded():
        node = world.wallet(f"owner-{next(count)}", batch_size=1)
        node.grant(100_000)
        return node

    def use(node):
        retried(lambda: node.delegation.use(delegate.url))
        world.run_until(lambda: node.delegation.status().delegated == 100_000, 900)

    owners = []

    def is_delegated(node, _):
        (request,) = node.delegation.requests()
        assert request.status == "accepted"
        assert_sound(node, 100_000)
        node.process.kill()
        owners.append(node)

    assert crash_at_every_commit(funded, use, is_delegated, SPREAD) > 10
    for _ in range(len(owners) // 2):
        use(node := funded())
        is_delegated(node, None)
    assert len(delegate.requests()) == len(owners)
    until(world, due_at(owners[-1]))
    world.run(600)

    def away():
        node = owners.pop()
        node.process.restart()
        return node

    def is_booked(node, _):
        assert len(renewals(node)) == 1 and kinds(node).count("received") == 1
        assert_sound(node, 99_500)
        node.close()

    def comes(node):
        world.run_until(lambda: renewals(node) and not node.pending(), 300)

    assert crash_at_every_commit(away, comes, is_booked, SPREAD) > 5


def test_renewal_of_many_coins_is_verified_within_a_few_requests(world, alice):
    delegated(world, alice, *[5_000] * 30)
    renewed_while_off(world, alice)
    asked = []
    alice.process.intercept = lambda request: asked.append(getattr(request, "path", ""))
    alice.process.restart()
    assert world.run_until(lambda: renewals(alice))
    assert sum("/virtualTx/" in path or path.startswith("/tx/") for path in asked) < 20
