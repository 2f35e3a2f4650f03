import pytest

from arknode import InvalidInput, KeyConflict, Policy, Timeout
from arknode.sim.transport import Fault
from tests.books import DAY, assert_at_rest, outside_address
from tests.probes import losing

# Each takes a variant: 0 and 1 spell the same request, and 2 is another one.
CALLS = {
    "send": lambda node, coins, to, n: node.send(
        [[(to, 1_000), (to, 2_000)], [(to.upper(), 2_000, "x"), (to, 1_000)], [(to, 3_000)]][n],
        key="k",
    ),
    "in_round": lambda node, coins, to, n: node.send(to, 1_000 + n // 2, in_round=True, key="k"),
    "prepare": lambda node, coins, to, n: node.commit(node.prepare(to, 1_000 + n // 2, key="k")),
    "refresh": lambda node, coins, to, n: node.refresh(vtxos=spelt(coins, n), key="k"),
    "leave": lambda node, coins, to, n: node.leave(
        outside_address().upper() if n else outside_address(), vtxos=spelt(coins, n), key="k"
    ),
    "board": lambda node, coins, to, n: node.refresh(key="k") if n == 2 else node.board(key="k"),
    "offboard": lambda node, coins, to, n: node.offboard(
        outside_address(), vtxos=spelt(coins, n), key="k"
    ),
    "send_onchain": lambda node, coins, to, n: node.send_onchain(
        outside_address(), 5_000 + n // 2, key="k"
    ),
    "exit": lambda node, coins, to, n: node.exit(vtxos=spelt(coins, n), key="k"),
}


def spelt(coins, variant):
    return [coins, coins[::-1], coins[:1]][variant]


@pytest.mark.rule("O5", "O6", "A4", "FF7")
@pytest.mark.parametrize("name", CALLS)
def test_key_stands_for_one_request_for_90_days_and_more(world, name):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    coins, to = alice.grant(40_000, 50_000), alice.receive()
    alice.deposit(30_000, onchain=name == "exit")
    first = CALLS[name](alice, coins, to, 0)
    assert CALLS[name](alice, coins, to, 1).id == first.id
    alice.sync()
    world.advance(91 * DAY)
    alice.process.restart()
    alice.sync()
    history = alice.history()
    assert CALLS[name](alice, coins, to, 1).id == alice.operation(key="k").id == first.id
    with pytest.raises(KeyConflict, match=first.id):
        CALLS[name](alice, coins, to, 2)
    assert alice.history() == history


@pytest.mark.rule("FF7")
def test_caller_that_timed_out_pays_once_even_with_no_funds_left(alice, bob):
    alice.grant(5_000, 5_000)
    alice.process.intercept = losing("/tx/submit", Fault.LOSE_REPLY, times=1)
    with pytest.raises(Timeout):
        alice.send(bob.address(), 5_000, key="k").result(timeout=0.01)
    again = alice.send(bob.address(), 5_000, key="k")
    alice.process.restart()
    paid = alice.send(bob.address(), 5_000, key="k").result()
    alice.send(bob.address(), all=True).result()
    assert alice.send(bob.address(), 5_000, key="k").result() == paid == again.movement
    assert len(alice.history(kind="send")) == 2
    assert_at_rest(alice)


@pytest.mark.rule("O5", "FF5")
def test_retry_finds_its_payment_after_the_address_became_unpayable(world, alice, bob):
    alice.grant(10_000)
    to = bob.address()
    paid = alice.send(to, 1_000, key="k").result()
    world.operator.rotate_signer(cutoff=int(world.now) + DAY)
    world.advance(2 * DAY)
    alice.sync()
    assert alice.send(to, 1_000, key="k").id == paid.id
    with pytest.raises(InvalidInput) as refusal:
        alice.send(to, 1_000, key="another")
    assert refusal.value.code == "wrong_operator"


def test_refusal_and_dry_run_bind_no_key(alice, bob):
    with pytest.raises(Exception, match="cannot pay"):
        alice.send(bob.address(), 1_000, key="k")
    alice.grant(10_000)
    assert alice.send(bob.address(), 2_000, key="k", dry_run=True).id == ""
    assert alice.send(bob.address(), 3_000, key="k").result().amount == -3_000


@pytest.mark.parametrize("key", ["", "k" * 257, 17])
def test_unusable_key_is_refused(alice, key):
    alice.grant(10_000)
    with pytest.raises(InvalidInput):
        alice.send(alice.address(), 1_000, key=key)


@pytest.mark.parametrize("key", ["é" * 128, "order 17\tof\nmay", "\u200b"])
def test_any_key_that_is_taken_can_be_looked_up(alice, key):
    alice.grant(10_000)
    try:
        sent = alice.send(alice.address(), 1_000, key=key)
    except InvalidInput:
        assert not key.isprintable()
    else:
        assert alice.operation(key=key).id == sent.id
