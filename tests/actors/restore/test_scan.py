import pytest

from arknode import InvalidInput, OperationFailed, Refused
from arknode.actors.scripts import current_lock, lock_for
from arknode.messages.coins import Identity, KeyRef, Purpose
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Fault
from arknode.storage.balance import scan_problem
from arknode.storage.wallet import IDENTITY, TERMS
from tests.books import DAY, assert_at_rest, outside_address
from tests.probes import kinds, losing, requests, warnings
from tests.scenes import restored


def script_at(node, index, purpose=Purpose.VTXO, epoch=0):
    xpubs = tuple(map(node.process.env.signer.xpub, range(epoch + 1)))
    with node.process.store.read() as view:
        identity = Identity(IDENTITY.need(view).network, xpubs, 0, 0)
        return lock_for(identity, TERMS.need(view), purpose, KeyRef(epoch, 0, index)).script


def incomplete(node):
    with node.process.store.read() as view:
        return scan_problem(view)


def test_history_comes_back_with_change_netted_and_no_events(world, alice, bob):
    alice.grant(100_000)
    bob.grant(50_000)
    for step in (
        lambda: alice.send(bob.address(), 21_000),
        lambda: bob.send(alice.receive("order"), 5_000),
        lambda: alice.refresh(all=True),
        lambda: alice.send(bob.address(), 80_000),
    ):
        world.run(5)
        step().result()
    again = restored(world, alice)

    assert again.balance().spendable == 4_000
    assert [(m.kind, m.amount) for m in reversed(again.history())] == [
        ("receive", 100_000),
        ("send", -21_000),
        ("receive", 5_000),
        ("refresh", 0),
        ("send", -80_000),
    ]
    assert (kinds(again), incomplete(again)) == ([], "")
    bob.send(again.address(), 1_000).result()
    again.sync()
    assert kinds(again) == ["received"]
    again.leave(outside_address(), all=True).result()
    assert_at_rest(again)


def test_coins_spent_long_ago_are_examined_once(world, alice, bob):
    alice.grant(100_000)
    for _ in range(3):
        alice.send(bob.address(), 1_000).result()
    again = restored(world, alice)
    asked = []
    again.process.intercept = lambda request: asked.append(request)
    again.sync(full=True)
    indexer = [each for each in asked if "/indexer/" in each.path]
    assert [each.query[0][0] for each in indexer] == ["scripts"]


def test_used_addresses_are_not_given_out_again(world, alice, bob):
    bob.grant(50_000)
    given = [alice.receive() for _ in range(3)]
    bob.send(given[2], 1_000).result()
    boarding = alice.address(boarding=True, new=True)
    world.chain.fund(script_at(alice, 1, Purpose.BOARDING), 20_000)
    alice.sync()
    alice.board().result()
    world.chain.fund(script_at(alice, 7, Purpose.ONCHAIN), 3_000)
    world.chain.fund(script_at(alice, 0, Purpose.BOARDING), 4_000)
    again = restored(world, alice)

    assert again.receive() not in given
    assert again.address(boarding=True, new=True) != boarding  # Although it holds nothing now.
    bob.send(given[0], 500).result()  # It was unpaid when the wallet was lost.
    again.sync()
    balance = again.balance()
    assert (balance.spendable, balance.boarding, balance.onchain) == (21_500, 4_000, 3_000)
    assert_at_rest(again)


@pytest.mark.rule("FF18")
def test_300_addresses_are_found_through_pages_414_and_429(world, alice):
    world.operator.grant([TxOut(1_000, script_at(alice, index)) for index in range(300)])
    faults = world.operator.faults
    faults.page_cap, faults.max_url_length, faults.throttle_every = 7, 1_000, 5
    again = restored(world, alice, scan=False)
    seen = []
    scan = again.restore(progress=seen.append)
    assert (scan.complete, scan.used, again.balance().spendable) == (True, 300, 300_000)
    assert len(seen) > 3
    assert [each.checked for each in seen] == sorted(each.checked for each in seen)
    assert_at_rest(again)


@pytest.mark.rule("FF18")
@pytest.mark.parametrize("path", ["/v1/indexer/vtxos", "/scripthash/", "/virtualTx/"])
def test_scan_without_answers_stays_incomplete_until_it_gets_them(world, alice, path):
    world.operator.grant([TxOut(9_000, script_at(alice, 3))])
    again = restored(world, alice, scan=False)
    again.process.intercept = losing(path, Fault.LOSE)
    with pytest.raises(OperationFailed, match="scan incomplete: ") as failure:
        again.restore()
    assert failure.value.code == "scan_incomplete"
    again.process.restart()
    assert "scan_incomplete" in [problem.code for problem in again.sync().problems]
    assert "scan_incomplete" in warnings(again)
    if path != "/virtualTx/":
        with pytest.raises(Refused, match="no address is known to be fresh"):
            again.receive()

    again.process.intercept = None
    world.run(400)
    assert (again.balance().spendable, incomplete(again)) == (9_000, "")
    assert "received" not in kinds(again)


def test_scan_goes_on_from_where_each_kill_left_it(world, alice, bob):
    alice.grant(100_000)
    world.operator.grant([TxOut(9_000, script_at(alice, 40))])
    alice.send(bob.address(), 1_000).result()
    again = restored(world, alice, scan=False, batch_size=1)
    while incomplete(again):
        again.process.crash_after(again.process.restarts + 1)
        restarts = again.process.restarts
        world.run_until(
            lambda seen=restarts: again.process.restarts > seen or not incomplete(again)
        )
    again.process.crash_after(None)
    assert again.process.restarts > 10
    assert (again.balance().spendable, kinds(again)) == (108_000, [])
    assert again.restore().complete  # A second scan books nothing twice.
    assert [m.amount for m in again.history(kind="send")] == [-1_000]
    assert_at_rest(again)


def test_gap_ends_the_scan_and_a_wider_one_finds_more(world, alice):
    world.operator.grant([TxOut(1_000, script_at(alice, index)) for index in (999, 2_000)])
    again = restored(world, alice)
    assert again.balance().total == 1_000
    again.restore(gap=1_001)
    assert (again.balance().total, kinds(again)) == (2_000, [])


@pytest.mark.rule("FF15")
def test_former_signers_and_delays_are_tried(world, alice):
    world.operator.configure(exit_delay=172_544)
    alice.sync()
    alice.grant(1_000)
    world.operator.configure(exit_delay=86_528)
    alice.sync()
    alice.grant(2_000)
    world.operator.rotate_signer()
    again = restored(world, alice)
    assert again.balance().total == 2_000
    again.restore(delays=[172_544])
    assert again.balance().total == 3_000


def test_every_used_epoch_is_found(world, alice):
    paid = [(2, 9), (7, 0), (6, 30)]  # The sixth is past those scanned until the seventh is found.
    world.operator.grant([TxOut(1_000, script_at(alice, index, epoch=n)) for n, index in paid])
    seventh = script_at(alice, 0, epoch=7)
    again = restored(world, alice)
    assert again.balance().total == 3_000
    with again.process.store.read() as view:
        assert current_lock(view, Purpose.VTXO).script == seventh


@pytest.mark.rule("FF6")
@pytest.mark.parametrize("away", [0, 8 * DAY])
def test_half_finished_payment_is_finished_after_a_restore(world, alice, bob, away):
    alice.grant(6_000, 7_000)
    alice.process.intercept = losing("/tx/finalize", Fault.LOSE)
    alice.send(bob.address(), 10_000).wait()
    alice.process.kill()
    world.advance(away)
    again = restored(world, alice)
    again.sync()
    bob.sync()
    assert (again.balance().total, bob.balance().total) == (3_000, 10_000)
    assert requests(again)["/v1/tx/submit"] == 0
    assert_at_rest(again)


@pytest.mark.parametrize(
    "arguments", [{"gap": 0}, {"gap": "9"}, {"delays": [513]}, {"delays": 5.0}]
)
def test_bad_scope_is_refused(alice, arguments):
    with pytest.raises(InvalidInput):
        alice.restore(**arguments)
    assert incomplete(alice) == ""
