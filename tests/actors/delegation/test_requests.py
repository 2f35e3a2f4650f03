"""Choosing a delegate, and keeping every coin in a request with it."""

import json

import pytest

from arknode import FeeTooHigh, Refused
from arknode.adapters.transport import TransportError
from arknode.devnet import wire
from arknode.protocol import schnorr
from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import TxOut
from tests.actors.delegation.scenes import (
    HOUR,
    Tap,
    alerts,
    assert_sound,
    comes_back,
    delegated,
    due_at,
    kinds,
    renewals,
    renewed_while_off,
    until,
)
from tests.books import DAY


@pytest.mark.rule("D1", "D4", "D6")
def test_use_moves_the_coins_for_nothing_and_stop_takes_them_back(world, alice):
    alice.grant(60_000, 40_000)
    plain, expiry, delegate = alice.address(), alice.vtxos()[0].expires_at, world.delegate(fee=500)
    assert alice.health().off_until == expiry - 6 * HOUR
    tap = Tap(delegate)
    assert alice.delegation.use(delegate.url, dry_run=True).fee == 500
    assert (alice.address(), tap.bodies) == (plain, [])

    status = alice.delegation.use(delegate.url, key=delegate.key.hex())
    assert (status.delegated, status.undelegated) == (100_000, 0)
    assert status.off_until_alone == expiry - 6 * HOUR < expiry + 5 * DAY < status.off_until
    (request,) = tap.requests
    assert request.intent.expire_at == 0
    assert expiry - 31 * HOUR < request.intent.valid_at <= expiry - 30 * HOUR
    assert {f.inputs[0].leaf_signatures[0].signature[64:] for f in request.forfeits} == {b"\x81"}
    assert alice.address() != plain and kinds(alice).count("received") == 2

    status = alice.delegation.stop()
    assert (status.url, status.unrevoked, status.off_until) == ("", 0, expiry - 6 * HOUR)
    assert alice.address() == plain and alice.delegation.requests() == []
    assert all(world.operator.records.vtxos[at].spent for at in request.outpoints)
    assert_sound(alice, 100_000)


@pytest.mark.rule("D7")
@pytest.mark.parametrize("case", ["its request has ended", "it is reserved", "restored"])
def test_stop_moves_every_coin_whose_forfeit_the_delegate_may_hold(world, alice, bob, case):
    delegate = delegated(world, alice, 60_000, 40_000)
    signed_for = {coin.outpoint for coin in alice.vtxos()}
    if case == "restored":
        words = alice.mnemonic()
        alice.close()
        alice = world.wallet("heir", mnemonic=words, delegates=[delegate.key.hex()])
        alice.restore()
    elif case == "it is reserved":
        prepared = alice.prepare(bob.address(), 9_000)
    else:
        alice.send(bob.address(), 9_000).result()
    alice.delegation.stop()
    if case == "it is reserved":
        alice.abort(prepared).wait()
    world.run(120)
    assert alice.vtxos() and signed_for.isdisjoint(coin.outpoint for coin in alice.vtxos())


@pytest.mark.rule("D3")
def test_delegate_with_another_key_or_a_fee_that_is_too_high_or_unpayable_is_refused(world, alice):
    dear, plain = world.delegate(fee=5_000), alice.address()
    with pytest.raises(FeeTooHigh, match="5000 sat"):
        alice.delegation.use(dear.url)
    with pytest.raises(Refused, match="another key"):
        alice.delegation.use(dear.url, key=schnorr.xonly_key(b"\x07" * 32).hex(), max_fee=5_000)
    info = {"pubkey": dear.key.hex(), "fee": "100", "delegateAddress": dear.node.address()}
    Tap(dear, lambda request: wire.Response.json(info))
    with pytest.raises(Refused, match="below the least coin"):
        alice.delegation.use(dear.url)
    assert (alice.address(), alice.delegation.status().url) == (plain, "")


@pytest.mark.rule("DF1", "D1")
def test_delegate_that_is_away_or_has_a_new_key_changes_no_address_and_hides_no_coin(world, alice):
    delegate = delegated(world, alice, 100_000)
    before, alone = alice.address(), alice.delegation.status().off_until_alone
    delegate.kill()
    for code in ("delegate_unreachable", "delegate_changed"):
        alice.process.restart()
        world.run(60)
        assert (alice.address(), alice.balance().spendable) == (before, 100_000)
        assert code in alerts(alice) and code in {event.code for event in alice.events()}
        assert alice.health().off_until == alone
        if code == "delegate_unreachable":
            other = world.delegate("other", url=delegate.url)
    assert other.requests() == []
    assert alice.delegation.use(other.url).delegated == 100_000
    assert len(alice.restore_delegates()) == 2 and not alerts(alice) & {code}
    assert_sound(alice, 100_000)


@pytest.mark.rule("D5")
def test_request_without_an_answer_is_sent_again_as_the_same_bytes(world, alice):
    delegate = world.delegate()
    alice.delegation.use(delegate.url)

    def lose(request, response):
        if request.method == "POST":
            raise TransportError("the reply was lost")
        return response

    tap, delegate.intercept = Tap(delegate), lose
    alice.grant(100_000)
    status = alice.delegation.flush()
    assert (status.delegated, status.off_until) == (0, status.off_until_alone)
    alice.process.restart()
    world.run(60)
    assert len(tap.bodies) > 2 and len(set(tap.bodies)) == 1

    due = alice.delegation.requests()[0].valid_at
    alice.process.kill()
    until(world, due)
    world.run(120)
    comes_back(world, alice)
    assert len(renewals(alice)) == 1


@pytest.mark.rule("D7")
def test_run_of_payments_makes_few_requests_and_closing_delegates_the_last_change(
    world, alice, bob
):
    delegate = delegated(world, alice, 100_000, 50_000)
    tap, address = Tap(delegate), bob.address()
    for _ in range(30):
        alice.send(address, 1_000).wait()
        world.run(20)
    assert 1 <= len(tap.bodies) <= 4
    alice.send(address, 1_000).wait()
    assert alice.health().off_until < world.now + 7 * DAY
    alice.close()

    alice = world.wallet("alice", automatic=False)
    assert alice.delegation.status().delegated == 119_000
    renewed_while_off(world, alice)
    comes_back(world, alice)
    alice.sync()
    assert delegate.node.balance().total == 500
    assert_sound(alice, 118_500)


@pytest.mark.rule("D7")
@pytest.mark.parametrize("way", ["payment", "refresh"])
def test_our_own_operation_goes_before_an_intent_that_is_queued(world, alice, bob, way):
    delegate = delegated(world, alice, 100_000)
    world.operator.configure(min_intents=3, gather_seconds=30)
    until(world, due_at(alice) - 5)
    assert world.run_until(lambda: delegate.requests("queued"), 120)
    mine = alice.send(bob.address(), 9_000) if way == "payment" else alice.refresh(all=True)
    assert mine.wait().status == "successful"
    assert not renewals(alice) and kinds(alice).count("received") == 1
    assert_sound(alice, 100_000 - 9_000 * (way == "payment"))


@pytest.mark.rule("D7")
def test_payment_whose_coin_is_in_the_delegates_batch_is_made_from_the_new_coin(world, alice, bob):
    delegate = delegated(world, alice, 100_000)
    until(world, due_at(alice) - 5)
    assert world.run_until(lambda: delegate.requests("queued"), 120)
    assert alice.send(bob.address(), 9_000).result().status == "successful"
    assert len(renewals(alice)) == 1
    assert_sound(alice, 90_500)


@pytest.mark.rule("D7", "D21")
def test_asset_whose_coin_is_in_the_delegates_batch_is_paid_from_the_new_coin(world, alice, bob):
    delegate = delegated(world, alice, 100_000)
    (asset,) = world.operator.issue(TxOut(330, alice.script()), 700).assets
    alice.sync()
    alice.delegation.flush()
    until(world, due_at(alice) - 5)
    assert world.run_until(lambda: delegate.requests("queued"), 120)
    assert alice.assets.send(bob.address(), 7, asset=asset).result().status == "successful"
    assert len(renewals(alice)) == 1 and alice.assets.balance(asset).total == 693


@pytest.mark.rule("DF3", "D7")
@pytest.mark.parametrize("change", ["forfeit address", "fees"])
def test_request_under_terms_that_have_changed_is_signed_anew(world, alice, change):
    delegate = delegated(world, alice, 100_000)
    (first,) = alice.delegation.requests()
    alice.process.kill()
    if change == "fees":
        world.operator.configure(fees=FeePrograms(offchain_input="70.0"))
    else:
        world.operator.change_forfeit_address()
    comes_back(world, alice, days=1)
    world.run(900)
    statuses = {each.id: each.status for each in alice.delegation.requests()}
    assert statuses.pop(first.id) == "superseded" and list(statuses.values()) == ["accepted"]
    renewed_while_off(world, alice)
    comes_back(world, alice)
    assert len(delegate.requests("renewed")) == 1
    assert_sound(alice, 99_500 - 70 * (change == "fees"))


@pytest.mark.rule("D3", "D8")
def test_coin_too_small_for_the_fee_is_left_out_and_the_date_says_so(world, alice):
    alice.delegation.use(world.delegate(fee=500).url)
    alice.grant(900)
    status = alice.delegation.flush()
    assert (status.undelegated, status.off_until) == (900, status.off_until_alone)
    assert "too small" in status.problem.message and "not_delegated" in alerts(alice)
    alice.grant(50_000)
    status = alice.delegation.flush()
    assert (status.delegated, status.problem) == (50_900, None)


@pytest.mark.rule("D6")
def test_reserved_coin_is_not_delegated_until_it_is_free(world, alice, bob):
    delegate = world.delegate()
    alice.delegation.use(delegate.url)
    alice.grant(100_000)
    prepared = alice.prepare(bob.address(), 9_000)
    assert alice.delegation.flush().delegated == 0 and delegate.requests() == []
    alice.cancel(prepared)
    world.run(400)
    assert alice.delegation.status().delegated == 100_000


def test_date_leaves_a_deep_coin_the_time_that_its_exit_takes(world, alice, bob):
    assert alice.health().off_until is None
    alice.grant(100_000)
    for _ in range(14):
        alice.send(bob.address(), 1_000).wait()
    (coin,) = alice.vtxos()
    assert coin.depth > 24
    assert alice.health().off_until == coin.expires_at - 2 * HOUR - coin.depth * 600
    alice.refresh(all=True).wait()
    assert alice.health().off_until == alice.vtxos()[0].expires_at - 6 * HOUR


@pytest.mark.rule("D5", "D15")
def test_request_that_arrives_after_its_replacement_does_not_cancel_it(world, alice):
    delegate = world.delegate(fee=500)
    alice.delegation.use(delegate.url)
    late = []

    def delay(request):
        if request.method == "POST":
            late.append(request)
            raise TransportError("it timed out")

    handle, tap = delegate.handle, Tap(delegate, delay)
    alice.grant(60_000)
    alice.delegation.flush()
    alice.grant(40_000)
    alice.delegation.flush()
    tap.answer = None
    assert alice.delegation.flush().delegated == 100_000
    assert [len(tap.requests[at].outpoints) for at in (0, -1)] == [1, 2]
    delegate.restart()
    assert json.loads(handle(late[0]).body).get("reason") == "coin_delegated"
    renewed_while_off(world, alice)
    comes_back(world, alice)
    assert [len(each.inputs) for each in renewals(alice)] == [2]
    assert_sound(alice, 99_500)
