"""Tokens and their limits, as the server applies them to any route."""

import itertools
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from arknode import (
    Forbidden,
    InvalidInput,
    NotFound,
    OperationFailed,
    OverLimit,
    Refused,
    Unauthorized,
)
from arknode.protocol.delay import DAY
from arknode.protocol.fees import FeePrograms
from arknode.server.auth import authenticate
from arknode.sim.world import World
from arknode.storage.tokens import CHARGES, ENDED_CHARGES
from tests.books import assert_audited, crash_at_every_commit, outside_address, retried
from tests.node.server.serving import code_of, serving

OUTSIDE, OTHER = outside_address(1), outside_address(2)


def spender(node, name="shop", **limits):
    return authenticate(node, node.tokens.create(name, "spend", **limits).token).node


def spent(node, name="shop"):
    return node.tokens.get(name).spent


def finished(world, operation):
    for _ in range(12):
        if operation.wait().status == "pending":
            world.advance(DAY / 4)
    return operation.result(60)


def test_only_the_hash_of_a_token_is_kept(alice, bob, caplog):
    caplog.set_level(logging.DEBUG)
    alice.grant(50_000)
    made = alice.tokens.create("shop", "spend", max_day=9_000)
    with serving(alice) as served:
        paid = served.http().post(
            "/v1/pay",
            json={"to": bob.address(), "amount": 1_000},
            headers={"authorization": f"Bearer {made.token}"},
        )
    assert paid.json()["token"] == alice.history()[0].token == "shop"
    secret = made.token.removeprefix("arknode_")
    files = b"".join(path.read_bytes() for path in alice.directory.rglob("*") if path.is_file())
    assert b"shop" in files and secret.encode() not in files
    assert secret not in f"{made} {alice.tokens.list()} {alice.dump()} {caplog.text}"


def test_a_token_is_listed_and_revoked_and_its_name_is_never_reused(alice, bob):
    alice.grant(50_000)
    shop = spender(alice, max_payment="0.0001 BTC", destinations=[bob.address()])
    (listed,) = alice.tokens.list()
    assert (listed.name, listed.scope, listed.max_payment) == ("shop", "spend", 10_000)
    assert (listed.destinations, listed.revoked_at) == ((bob.address(),), None)
    assert alice.tokens.revoke("shop").revoked_at == alice.now()
    with pytest.raises(Unauthorized):  # Though it was let in before that.
        shop.pay(bob.address(), 1_000)
    with pytest.raises(Refused, match="history may name it"):
        alice.tokens.create("shop", "read")
    with pytest.raises(NotFound):
        alice.tokens.revoke("nobody")


def test_a_token_that_makes_no_sense_is_refused(alice):
    for name, scope, limits in [
        ("two words", "read", {}),
        ("a", "root", {}),
        ("a", "admin", {"max_day": 1}),
        ("a", "spend", {"max_day": -1}),
        ("a", "spend", {"destinations": []}),
        ("a", "spend", {"destinations": ["nowhere"]}),
    ]:
        with pytest.raises(InvalidInput):
            alice.tokens.create(name, scope, **limits)
    assert alice.tokens.list() == []


def test_the_daily_cap_rolls_and_a_repeat_or_a_preview_costs_nothing(world, alice, bob):
    alice.grant(100_000)
    shop, to = spender(alice, max_payment=6_000, max_day=10_000), bob.address()
    for dry_run in (True, False):
        with pytest.raises(OverLimit, match="6000 at a time"):
            shop.pay(to, 6_001, dry_run=dry_run)
    assert shop.pay(to, 6_000, dry_run=True).state == "preview"
    first = shop.pay(to, 6_000, key="one").result()
    world.advance(DAY / 2)
    shop.pay(to, 4_000).result()
    assert shop.pay(to, 6_000, key="one").id == first.id
    with pytest.raises(OverLimit, match="has 0 left"):
        shop.pay(to, 1_000)
    world.advance(DAY / 2 + 60)
    assert spent(alice) == 4_000
    shop.pay(to, 6_000).result()
    assert (spent(alice), alice.balance().total) == (10_000, 84_000)
    with alice._link.store.read() as view:  # What has lapsed is gone.
        assert CHARGES.count(view) + ENDED_CHARGES.count(view) == 2


def test_a_charge_lasts_while_its_operation_is_pending_and_ends_if_it_never_left(alice, bob):
    alice.grant(50_000, 50_000)
    shop = spender(alice, max_day=5_000)
    prepared = shop.prepare(bob.address(), 5_000)
    with pytest.raises(OverLimit):
        shop.prepare(bob.address(), 1_000)
    shop.abort(prepared)
    assert spent(alice) == 0
    assert shop.commit(shop.prepare(bob.address(), 5_000)).result().token == "shop"


def test_a_signed_transaction_that_is_given_up_stays_charged(alice):
    alice.deposit(100_000, onchain=True)
    shop = spender(alice, max_day=15_000)
    unsent = shop.spend_onchain(OUTSIDE, 10_000, broadcast="later")
    assert unsent.wait().raw_tx and shop.reject(unsent).status == "failed"
    with pytest.raises(OverLimit):  # Its caller may have kept a copy.
        shop.spend_onchain(OUTSIDE, 10_000)


def test_a_limited_token_touches_nobody_elses_operation(world, alice, bob):
    coins = alice.grant(50_000, 50_000)
    alice.deposit(100_000, onchain=True)
    shop = spender(alice, max_day=50_000)
    world.chain.auto_mine = False
    exit, prepared = alice.exit(coins[:1]), alice.prepare(bob.address(), 40_000)
    for call in (shop.commit, shop.cancel):
        with pytest.raises(Forbidden, match="only the operations that it began"):
            call(prepared)
    assert prepared.state == "prepared"
    with pytest.raises(Forbidden):
        shop.bump(exit, fee_rate=5)
    fee = exit.fee
    with pytest.raises(Forbidden):
        shop.exit(coins[:1], fee_rate=60)
    world.chain.auto_mine = True
    world.chain.mine()
    assert finished(world, exit).fee < 2 * fee and spent(alice) == 0


def refund(alice, bob):
    invoice = alice.invoices.create(20_000)
    bob.grant(30_000)
    bob.pay(invoice.uri).result()
    alice.invoices.wait(invoice.id)
    return lambda node, **named: node.invoices.refund(invoice.id, OUTSIDE, **named)


def call(name, *args, **fixed):
    return lambda *_: lambda node, **named: getattr(node, name)(*args, **fixed, **named)


PAYING = {
    "pay": call("pay", OUTSIDE, 20_000),
    "list": call("pay", [(OUTSIDE, 20_000), (OUTSIDE, 7_000)]),
    "refund": refund,
    "leave": call("leave", OUTSIDE, all=True),
    "offboard": call("offboard", OUTSIDE, all=True),
    "send_onchain": call("send_onchain", OUTSIDE, 20_000),
    "spend_onchain": call("spend_onchain", OUTSIDE, 20_000),
    "sweep": call("sweep", OUTSIDE),
    "exit_to": call("exit", all=True, to=OUTSIDE),
}
BURNING = {
    "refresh": call("refresh", all=True),
    "exit": call("exit", all=True),
    "board": call("board", amount=30_000),
}


@pytest.mark.parametrize("way", [*PAYING, *BURNING])
def test_each_way_to_move_money_is_charged_what_leaves_the_wallet(world, alice, bob, way):
    world.operator.configure(fees=FeePrograms(offchain_input="150.0", onchain_output="200.0"))
    alice.grant(60_000, 40_000)
    alice.deposit(100_000, onchain=True)
    move = {**PAYING, **BURNING}[way](alice, bob)
    before, cost = alice.balance().total, -move(alice, dry_run=True).movement.amount
    for cap in ("max_payment", "max_day"):
        with pytest.raises(OverLimit):
            move(spender(alice, cap, **{cap: cost - 1}))
    if way in PAYING:
        with pytest.raises(Forbidden, match=f"may not pay {OUTSIDE}"):
            move(spender(alice, "elsewhere", destinations=[OTHER]))
    assert alice.pending() == [] and alice.balance().total == before
    operation = move(spender(alice, max_day=cost + 50, destinations=[OUTSIDE]))
    assert cost <= spent(alice) <= cost + 50
    assert finished(world, operation).token == "shop"
    assert 0 < before - alice.balance().total == spent(alice) <= cost + 50
    assert_audited(alice)


def test_one_forbidden_row_or_way_refuses_the_whole_payment(alice, bob):
    alice.grant(50_000)
    shop = spender(alice, destinations=[bob.address()])
    with pytest.raises(Forbidden) as refused:
        shop.pay([(bob.address(), 1_000), (bob.address(new=True), 1_000)])
    assert refused.value.code == "destination_forbidden" and alice.pending() == []


@pytest.mark.parametrize("in_list", [False, True])
def test_a_bump_is_charged_with_its_payment(tmp_path, in_list):
    with World(tmp_path, auto_mine=False) as world:
        alice = world.wallet("alice")
        alice.deposit(100_000, onchain=True)
        world.chain.mine()
        alice.sync()
        shop = spender(alice, max_payment=12_000, max_day=50_000)
        if in_list:
            payment = shop.operation(shop.pay([(OUTSIDE, 10_000)]).wait().rows[0].movement)
        else:
            payment = shop.spend_onchain(OUTSIDE, 10_000, fee_rate=1)
        with pytest.raises(OverLimit):
            shop.bump(payment, fee_rate=100)
        fee = shop.bump(payment, fee_rate=10).fee
        assert 1_000 < fee <= spent(alice) - 10_000 <= 2_000
        world.chain.mine()
        assert payment.result().fee == fee and world.run_until(lambda: not alice.pending())
        assert spent(alice) == 10_000 + fee


def test_everything_cannot_grow_past_its_charge_when_it_is_composed_again(world, alice, bob):
    alice.grant(5_000)
    shop = spender(alice, max_payment=6_000)
    world.operator.faults.drop_intents = True  # So the wallet gives up, and tries again.
    payment = shop.send(bob.address(), all=True, in_round=True)
    alice.grant(90_000)
    world.operator.faults.clear()
    with pytest.raises(OperationFailed) as failed:
        payment.result()
    assert (failed.value.code, alice.balance().total) == ("over_limit", 95_000)


def test_a_restart_at_any_commit_charges_once(world, bob):
    alice, to = world.wallet("alice", batch_size=1, automatic=False), bob.address()
    names = (f"shop-{number}" for number in itertools.count())
    bob.close()
    alice.grant(100_000)

    def scene():
        alice.made = alice.tokens.create(next(names), "spend", max_day=1_500)
        return alice

    def pay(amount, key):
        return authenticate(alice, alice.made.token).node.pay(to, amount, key=key)

    def flow(node):
        return alice.operation(retried(lambda: pay(1_000, node.made.name)).id).result()

    def check(node, paid):
        assert spent(node, paid.token) == 1_000
        with pytest.raises(OverLimit):
            pay(501, None)

    assert crash_at_every_commit(scene, flow, check) > 4


def test_the_cap_holds_under_concurrent_calls(ark_node):
    node, payee = ark_node(*[20_000] * 4), ark_node()
    with serving(node) as served, ThreadPoolExecutor(12) as pool:
        http, order = served.http("spend", max_day=5_500), {"to": payee.address(), "amount": 1_000}
        answers = list(pool.map(lambda _: http.post("/v1/pay", json=order), range(12)))
    assert [code_of(r) for r in answers if r.is_error] == [(403, "over_limit")] * 7
    for answer in filter(lambda r: r.is_success, answers):
        node.operation(answer.json()["id"]).result(60)
    assert node.balance().total == 75_000
