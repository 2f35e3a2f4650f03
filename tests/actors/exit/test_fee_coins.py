"""An exit can pay: its reserve is kept, a stuck fee coin is freed, and no estimate is awaited."""

import contextlib
import re
import threading

import pytest

from arknode import FeeTooHigh, FundsLocked, Policy, Refused
from arknode.actors.exit import reserve
from arknode.actors.exit.actor import Exiter
from arknode.adapters.transport import Reply
from arknode.engine.link import Link
from arknode.messages.wallet import Closing
from arknode.protocol.tx import Tx
from tests.actors.assets.scenes import gift
from tests.actors.exit.scenes import (
    FEE_COIN,
    finish,
    mempool_rate,
    mine,
    mine_until,
    pay,
    strand,
    strangers_payment,
)
from tests.books import DAY, assert_audited, outside_address, paid_onchain

PAYEE = outside_address()


def fee_alert(node):
    return next((each.message for each in node.health().alerts if each.code == "no_fee_coin"), "")


def estimating(node, body):
    node.process.intercept = lambda seen: (
        Reply(200, body) if getattr(seen, "path", "").endswith("/fee-estimates") else None
    )


def near_expiry(world, node):
    """Its automatic exit has just been asked for."""
    world.advance(node.vtxos()[0].expires_at - int(world.clock.now()) - 6 * 3600)
    world.run_until(lambda: node.exits(ended=True), 6 * 3600)


@pytest.mark.parametrize("how", [{}, {"broadcast": "never"}, {"max_fee": 200}])
def test_it_raises_the_payment_whose_change_is_its_only_fee_coin(world, alice, how):
    strand(world, alice, 100_000)
    payment = alice.spend_onchain(PAYEE, 1_000, **how)
    first = payment.wait()
    world.chain.submit_package([Tx.parse(first.raw_tx)])
    world.chain.fee_rate = 5
    exit = alice.exit(all=True)
    assert exit.wait().waiting_for == "a fee coin to confirm"
    world.run(1)
    assert mempool_rate(world) == 5
    assert (payment.txid == first.txid) == bool(how), "only a plain payment is replaced unasked"
    finish(world, alice)
    assert exit.status == payment.status == "successful"
    assert paid_onchain(world, PAYEE) == 1_000


@pytest.mark.parametrize("version", [2, 3])
def test_it_gives_a_child_to_a_stranger_s_payment(world, alice, version):
    strand(world, alice, 100_000, fee_coins=[])
    strangers_payment(world, alice.address(onchain=True), version)
    world.chain.fee_rate = 5
    exit = alice.exit(all=True)
    finish(world, alice)
    assert exit.status == "successful"


def test_it_leaves_a_payment_alone_while_confirmed_coins_will_do(world, alice):
    strand(world, alice, 100_000, fee_coins=[FEE_COIN] * 2)
    txid = alice.spend_onchain(PAYEE, 1_000).wait().txid
    world.chain.fee_rate = 5
    alice.exit(all=True)
    mine_until(world, alice, "waiting_for_delay")
    assert [record.tx.txid for record in world.chain.mempool()] == [txid]


@pytest.mark.parametrize("estimates", [b'{"1": 1}', b"{}"], ids=["too low", "none"])
def test_an_automatic_exit_bids_its_way_past_miners_who_want_more(world, alice, estimates):
    strand(world, alice, 1_000_000, fee_coins=[200_000])
    alice.spend_onchain(PAYEE, 1_000).wait()
    world.chain.fee_rate = 4
    estimating(alice, estimates)
    near_expiry(world, alice)
    height = world.chain.height
    mine_until(world, alice, "waiting_for_delay")
    assert world.chain.height - height < 36
    assert max(step.fee for step in alice.exits()[0].steps) < 4 * 1.5 * 400
    assert paid_onchain(world, PAYEE) == 1_000


def test_a_rate_of_long_ago_does_not_price_an_exit_out(world, alice):
    strand(world, alice, 100_000, fee_coins=[5_000])
    world.chain.fee_rate = 300
    alice.sync()
    estimating(alice, b"{}")
    world.chain.fee_rate = 2
    near_expiry(world, alice)
    finish(world, alice)
    assert alice.history(kind="exit")[0].status == "successful"


def test_bump_raises_a_step_and_then_the_sweep(world, alice):
    strand(world, alice, 100_000)
    exit = alice.exit(all=True, max_fee=2_000)
    exit.wait()
    with pytest.raises(Refused, match="already"):
        alice.bump(exit, fee_rate=1)
    with pytest.raises(FeeTooHigh, match="--max-fee"):
        alice.bump(exit, fee_rate=9)
    preview = alice.bump(exit, fee_rate=9, max_fee=20_000, dry_run=True)
    assert mempool_rate(world) == 1 and preview.fee > exit.fee
    alice.bump(exit, fee_rate=9, max_fee=20_000)
    assert (mempool_rate(world), exit.fee) == (9, preview.fee)
    mine_until(world, alice, "waiting_for_delay")
    with pytest.raises(Refused, match="no transaction that waits"):
        alice.bump(exit)
    world.advance(DAY + 600)
    alice.sync()
    expected = alice.bump(exit).movement
    assert mempool_rate(world) == 10
    finish(world, alice)
    assert (exit.result().fee, exit.movement.amount) == (expected.fee, expected.amount)


def test_the_alert_asks_for_what_the_quote_does_and_paying_that_is_enough(world, alice, bob):
    bob.grant(100_000)
    alice.grant(60_000)
    for amount in (30_000, 20_000, 600):  # The last is the deepest, and not worth an exit.
        pay(bob, alice, amount)
    strand(world, alice, fee_coins=[400])
    estimating(alice, b'{"2": 7, "6": 2}')
    quote = alice.exit_quote(all=True)
    assert len(quote.skipped) == 1
    assert f"takes {quote.fee_coins_needed} sat on chain at 7 sat/vB" in fee_alert(alice)
    world.chain.auto_mine = True
    alice.deposit(int(re.search(r"pay (\d+) sat", fee_alert(alice))[1]), onchain=True)
    assert fee_alert(alice) == ""
    exit = alice.exit(all=True)
    finish(world, alice)
    assert exit.status == "successful"


def test_a_spend_takes_the_reserve_only_when_told(world, alice):
    alice.grant(100_000)
    alice.deposit(10_000, onchain=True)
    needed = alice.exit_quote(all=True).fee_coins_needed
    with pytest.raises(FundsLocked, match=f"{needed} sat on chain are kept .* --use-reserve"):
        alice.spend_onchain(PAYEE, 9_500)
    payout = alice.queue_payment(PAYEE, 9_500)
    alice.sync()
    assert "kept for the fees of an exit" in payout.movement.problem.message
    alice.cancel(payout)
    swept = alice.sweep(PAYEE).result()
    assert (swept.change, alice.balance().onchain, fee_alert(alice)) == (needed, needed, "")
    assert paid_onchain(world, PAYEE) == swept.payments[0].amount == 10_000 - needed - swept.fee
    with pytest.raises(FundsLocked):
        alice.spend_onchain(PAYEE, all=True)
    alice.spend_onchain(PAYEE, all=True, use_reserve=True).result()
    assert alice.balance().onchain == 0 and fee_alert(alice)
    assert_audited(alice)


def test_the_reserve_covers_a_coin_with_assets_that_would_exit_unasked(world, alice):
    gift(world, alice, 7, sats=Policy().small_coin - 1)
    assert fee_alert(alice) == ""
    gift(world, alice, 7, sats=Policy().small_coin)
    large = max(alice.vtxos(), key=lambda coin: coin.amount)
    needed = alice.exit_quote([large.outpoint]).fee_coins_needed
    assert f"takes {needed} sat" in fee_alert(alice)
    alice.deposit(10_000, onchain=True)
    assert alice.sweep(PAYEE).result().change == needed
    strand(world, alice, fee_coins=())
    world.advance(large.expires_at - int(world.clock.now()) - 6 * 3600)
    assert world.run_until(alice.exits, 3 * 3600)
    finish(world, alice)
    assert [(it.outpoint, it.phase) for it in alice.exits(ended=True)] == [
        (large.outpoint, "completed")
    ]


def test_without_automatic_exits_nothing_is_held_back(world):
    node = world.wallet("manual", policy=Policy(automatic_exit=False))
    node.grant(100_000)
    node.deposit(10_000, onchain=True)
    assert node.sweep(PAYEE).result().change == 0


def test_a_large_wallet_is_priced_in_the_background(world, alice, monkeypatch):
    monkeypatch.setattr(reserve, "PRICED_AT_ONCE", 2)
    for amounts in ([50_000] * 5, [60_000] * 3):
        alice.grant(*amounts)
        mine(world, alice)
        world.run(1)
        needed = alice.exit_quote(all=True).fee_coins_needed
        with monkeypatch.context() as patch:
            patch.delattr(reserve, "_price")
            assert f"takes {needed} sat" in fee_alert(alice)


def test_closing_keeps_the_price_that_it_had_to_wait_for(ark_node, ark_devnet, monkeypatch):
    def slow(view, policy):
        measures.append(view.commit())
        closing.wait(60)
        return measure(view, policy)

    def receive(self, turn, message):
        if isinstance(message, Closing):
            closing.set()
        return hear(self, turn, message)

    measures, closing, measure, hear = [], threading.Event(), reserve.measure, Exiter.receive
    node = ark_node(*[50_000] * 3)
    monkeypatch.setattr(reserve, "PRICED_AT_ONCE", 2)
    monkeypatch.setattr(reserve, "measure", slow)
    monkeypatch.setattr(Exiter, "receive", receive)
    for _ in range(2):
        ark_devnet.call(lambda devnet: devnet.chain.mine(1))
        node.sync()
    node.close()
    with contextlib.closing(Link.to(node.directory)) as link:
        assert len(measures) == 1 and not link.holds(reserve.is_stale)


def test_raising_a_spend_that_was_never_sent_does_not_make_its_change_a_fee_coin(world, alice):
    strand(world, alice, 100_000)
    payment = alice.spend_onchain(PAYEE, 1_000, broadcast="never", use_reserve=True)
    payment.wait()
    alice.bump(payment.id, fee_rate=12)
    world.run(5)
    assert world.chain.mempool() == []
    assert "the wallet has 0:" in fee_alert(alice)
