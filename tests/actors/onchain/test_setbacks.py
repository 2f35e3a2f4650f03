"""A chain source that refuses or says nothing, evictions, reorgs and rival spends."""

import pytest

from arknode import FundsLocked, OperationFailed, Refused
from arknode.adapters.transport import Reply, Request
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from tests.actors.onchain.scenes import PAYEE, fund, in_mempool, mine, phase, rival_spend, timers
from tests.books import assert_at_rest, paid_onchain

REFUSAL = Reply(400, b'sendrawtransaction RPC error: {"code":-26,"message":"mempool full"}')


def answer_broadcasts(node, answer):
    node.process.intercept = lambda sent: (
        answer if isinstance(sent, Request) and sent.path.endswith("/tx") else None
    )


def chain_of(node, *options):
    """Payments that each spend the change of the one before."""
    made = []
    for each in options:
        made.append(node.spend_onchain(PAYEE, 10_000, fee_rate=1, **each))
        made[-1].wait()
    return made


@pytest.mark.rule("G5", "G7", "G11", "G12")
def test_first_refusal_fails_frees_the_coins_and_keeps_the_key(world, alice):
    fund(alice, 50_000)
    answer_broadcasts(alice, REFUSAL)
    operation = alice.spend_onchain(PAYEE, 10_000, key="k")
    with pytest.raises(OperationFailed, match="mempool full"):
        operation.result(10)
    alice.process.intercept = None
    assert (operation.movement.amount, operation.movement.raw_tx) == (0, b"")
    assert alice.spend_onchain(PAYEE, 10_000, key="k").id == operation.id
    assert (alice.balance().onchain, timers(alice)) == (50_000, [])
    again = alice.spend_onchain(PAYEE, 10_000, key="another")  # The very same transaction.
    assert again.wait().txid == operation.txid
    mine(alice)
    assert (again.status, operation.status) == ("successful", "failed")
    assert_at_rest(alice)


@pytest.mark.rule("G2", "G5", "G11")
@pytest.mark.parametrize("fault", [Fault.LOSE, Fault.LOSE_REPLY])
def test_unanswered_broadcast_parks_with_its_cause_until_the_resolution_loop(world, alice, fault):
    fund(alice, 50_000)
    answer_broadcasts(alice, fault)
    operation = alice.spend_onchain(PAYEE, 10_000)
    assert operation.wait().problem.code == "chain_unreachable"
    assert (alice.balance().pending, timers(alice)) == (50_000, ["resolution"])
    for give_up in (alice.cancel, alice.reject):
        with pytest.raises(Refused):
            give_up(operation)
    alice.process.intercept = None
    world.run(31)
    assert (phase(alice, operation), operation.movement.problem) == ("accepted", None)
    assert in_mempool(world, operation.txid)


@pytest.mark.rule("G11")
def test_refusal_after_an_unanswered_send_unlocks_nothing(world, alice):
    fund(alice, 50_000)
    answer_broadcasts(alice, Fault.LOSE)
    operation = alice.spend_onchain(PAYEE, 10_000)
    operation.wait()
    answer_broadcasts(alice, REFUSAL)
    world.run(100)
    assert (operation.status, alice.balance().pending) == ("pending", 50_000)
    assert "mempool full" in operation.movement.problem.message


def test_without_an_estimate_only_a_repeat_or_a_named_rate_gets_through(world, alice):
    fund(alice, 50_000)
    first = alice.spend_onchain(PAYEE, 10_000, key="k")
    first.wait()
    alice.process.intercept = lambda sent: Fault.LOSE
    assert alice.spend_onchain(PAYEE, 10_000, key="k").id == first.id
    with pytest.raises(Refused) as caught:
        alice.spend_onchain(PAYEE, 10_000)
    assert caught.value.code == "no_fee_rate"
    assert alice.spend_onchain(PAYEE, 10_000, fee_rate=1).wait().status == "pending"


@pytest.mark.rule("G2")
def test_proof_loop_finds_an_eviction_that_the_scanner_never_saw(world, alice):
    fund(alice, 50_000)
    parent, child = chain_of(alice, {}, {})
    world.chain.evict(parent.txid)
    world.run(95)
    assert [record.tx.txid for record in world.chain.mempool()] == [parent.txid, child.txid]
    lone = alice.spend_onchain(PAYEE, 1_000)
    world.run_until(lambda: in_mempool(world, lone.txid))
    world.chain.evict(lone.txid)
    world.run(65)
    assert in_mempool(world, lone.txid)
    mine(alice)
    assert paid_onchain(world, PAYEE) == 21_000
    assert_at_rest(alice)


@pytest.mark.rule("FF19", "G12")
@pytest.mark.parametrize("dropped", [False, True])
def test_reorg_takes_the_success_back_and_nothing_is_booked_twice(world, alice, dropped):
    fund(alice, 50_000)
    (operation,) = chain_of(alice, {})
    mine(alice)
    balance = alice.balance()
    assert operation.status == "successful"
    world.chain.reorg(1, drop=[operation.txid] * dropped, remine=False)
    alice.sync()
    assert (operation.status, alice.onchain_coins()[0].state) == ("pending", "unconfirmed")
    assert in_mempool(world, operation.txid)
    mine(alice)
    assert (operation.status, alice.balance()) == ("successful", balance)
    kinds = [event.kind for event in alice.events() if event.operation == operation.id]
    assert kinds == ["spent_onchain", "reorged", "reconfirmed"]
    assert_at_rest(alice)


@pytest.mark.rule("G7", "FF19")
def test_final_rival_undoes_the_whole_chain_in_one_commit_children_first(world, alice):
    first, _ = fund(alice, 50_000, 9_000)
    family = chain_of(alice, {"coins": [first], "key": "k"})
    family += chain_of(alice, {}, {"broadcast": "never"}, {"broadcast": "never"})
    world.chain.mine_block([rival_spend(alice, first, 50_000)])
    mine(alice, 4)
    assert {one.status for one in family} == {"pending"}  # A reorg could still bring them back.
    with pytest.raises(FundsLocked):
        alice.spend_onchain(PAYEE, 9_500)
    world.chain.mine(1)
    seen = set()
    world.run_until(lambda: seen.add(sum(one.status == "failed" for one in family)), 40)
    assert seen == {0, 4}
    failed = [event.operation for event in alice.events() if event.kind == "failed"]
    assert failed == [one.id for one in reversed(family)]
    codes = [one.movement.problem.code for one in family]
    assert codes == ["double_spent", *["parent_rejected"] * 3]
    assert alice.spend_onchain(PAYEE, 10_000, coins=[first], key="k").id == family[0].id
    assert (alice.balance().total, timers(alice)) == (9_000, [])
    assert_at_rest(alice)


@pytest.mark.rule("G7")
@pytest.mark.parametrize("last", [{"broadcast": "never"}, {"external_signer": True}])
def test_reject_takes_the_children_too_unless_one_is_internal(world, alice, last):
    fund(alice, 50_000)
    family = chain_of(alice, {}, {}, last)
    with pytest.raises(Refused, match=r"accepted|yours"):
        alice.reject(family[0])
    alice.sync()
    answer_broadcasts(alice, REFUSAL)
    world.chain.evict(family[0].txid)
    alice.sync()
    if "broadcast" in last:
        before = alice.balance(), alice.history()
        with pytest.raises(Refused, match="yours to broadcast"):
            alice.reject(family[0])
        assert (alice.balance(), alice.history()) == before
    else:
        alice.reject(family[0])
        assert {one.status for one in family} == {"failed"}
        assert alice.balance().onchain == 50_000
        assert_at_rest(alice)


@pytest.mark.rule("G7", "G12")
def test_rejected_transaction_that_confirms_after_all_is_reported_and_booked(world, alice):
    fund(alice, 50_000)
    (operation,) = chain_of(alice, {"broadcast": "later"})
    copy = operation.movement
    alice.reject(operation)
    world.chain.broadcast(Tx.parse(copy.raw_tx))
    mine(alice)
    assert "do not pay again" in operation.movement.note
    assert "confirmed_after_all" in [event.code for event in alice.events()]
    mine(alice, 6)
    assert (alice.balance().total, phase(alice, operation)) == (copy.change, None)
    assert_at_rest(alice)
