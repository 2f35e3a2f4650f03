import pytest

from arknode.actors.policy import Policy
from arknode.actors.wallet import recovering, settling
from arknode.messages.round_state import Acked, NoncesSent, SignaturesSent
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from tests.actors.round.scenes import (
    AMOUNT,
    FORFEITS,
    assert_settled,
    calls,
    expire,
    failed_rounds,
    prepare,
    run_to,
    watch_total,
)
from tests.books import DAY, SPREAD, crash_at_every_commit, outside_address, paid_onchain, retried

pytestmark = pytest.mark.rule("R12", "G11", "G12", "FF16")
QUIET = Policy(chain_poll_seconds=3600, indexer_poll_seconds=3600)


@pytest.fixture
def node(world):
    world.operator.configure(ban_threshold=1_000)  # One wallet stands for many unlucky ones.
    return world.wallet("alice", batch_size=1, policy=QUIET)


@pytest.mark.parametrize("flow", ["board", "refresh", "leave"])
def test_restart_after_any_commit_of_a_request_loses_nothing(world, node, flow):
    totals, runs = watch_total(node), []
    gone = AMOUNT if flow == "leave" else 0

    def scene():
        if flow == "refresh" and runs:
            runs.append((lambda key: node.refresh(all=True, key=key), AMOUNT))
        else:
            runs.append((prepare(node, flow), node.balance().total))
        totals.clear()
        return node

    def check(node, movement):
        world.settle()
        before = runs[-1][1]
        assert_settled(node, before - gone)
        assert totals <= {before, before - gone}
        assert node.balance().spendable == before - gone
        assert len(node.history(kind=flow)) == len(runs)
        assert paid_onchain(world, outside_address()) == gone * len(runs)
        assert world.chain.confirmations(movement.txid)

    def run(node):
        return retried(lambda: runs[-1][0](key=str(len(runs)))).result()

    assert crash_at_every_commit(scene, run, check) > 20


@pytest.mark.rule("V4", "V11", "V14", "FF14")
@pytest.mark.parametrize(("days", "forfeits"), [(6.5, True), (7.1, False)], ids=["due", "expired"])
def test_restart_after_any_commit_of_an_automatic_refresh_loses_nothing(
    world, node, days, forfeits
):
    node.grant(AMOUNT)
    totals, old = watch_total(node), []

    def scene():
        old.append(node.vtxos()[0].outpoint)
        expire(world, node, days)
        return node

    def is_renewed():
        (coin,) = node.vtxos()
        return coin.outpoint != old[-1]

    def check(node, renewed):
        world.settle()
        assert renewed
        assert_settled(node, AMOUNT)
        assert totals == {AMOUNT}
        assert [m.kind for m in node.history()] == ["refresh"] * len(old) + ["receive"]
        assert node.vtxos()[0].expires_at > world.now + 6 * DAY
        assert bool(world.operator.records.forfeits) == forfeits

    assert crash_at_every_commit(scene, lambda _: world.run_until(is_renewed), check, SPREAD) > 20


@pytest.mark.rule("R8", "R9")
def test_round_that_was_signing_fails_and_its_request_goes_to_a_new_one(world, node):
    operation = prepare(node, "refresh")()
    run_to(world, node, NoncesSent)
    node.process.work()
    node.process.restart()
    operation.result()
    assert [round.problem.code for round in failed_rounds(node)] == ["interrupted"]
    assert calls(node, "/v1/batch/tree/submitSignatures") == 1
    assert_settled(node, AMOUNT)


@pytest.mark.rule("V7", "R10")
def test_round_past_its_point_of_no_return_resumes_and_saves_the_batch(world, node):
    operation = prepare(node, "refresh")()
    run_to(world, node, SignaturesSent)
    assert (node.vtxos()[0].state, calls(node, FORFEITS)) == ("forfeiting", 0)
    txid = operation.txid
    node.process.restart()
    assert operation.result().txid == txid
    assert failed_rounds(node) == []


@pytest.mark.rule("V14", "FF14")
def test_expired_coin_that_left_while_the_node_was_down_is_booked_once(world, monkeypatch):
    monkeypatch.setattr(recovering, "leave", settling.leave)  # As for a coin too small to recover.
    node = world.wallet("alice", batch_size=1, policy=Policy(automatic=False))
    start = prepare(node, "leave")
    expire(world, node)
    operation = start()
    run_to(world, node, Acked)
    while node.process.work():
        pass
    node.process.kill()
    world.run(5)
    node.process.start()
    node.sync()
    movement = operation.result()
    (paid,) = world.chain.utxos(onchain_script(outside_address(), Network.REGTEST))
    assert movement.outputs == (paid.outpoint,)
    assert [m.kind for m in node.history()] == ["leave", "receive"]
    assert_settled(node, 0)
