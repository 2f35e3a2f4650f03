"""A backup is always stale by the time that it is needed."""

import itertools
import stat

import pytest

from arknode import InvalidInput, Node, OperationFailed, Policy, Refused, StoreError
from arknode.api.tokens import holder_of
from arknode.engine.wiring import Extensions
from arknode.messages.wallet import WALLET, Send, Submit
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from arknode.sim.transport import Fault
from arknode.sim.wallet import Process, SimNode
from arknode.storage import runtime as tables
from tests.books import DAY, assert_at_rest, outside_address, paid_onchain
from tests.posts import leave_post


def backed_up(world, node, name="copy", **options):
    node.backup(world.directory / name, **options)
    return name


def restored(world, original, name="copy", **options):
    original.close()
    copy = world.wallet(name, **options)
    copy.sync()
    return copy


def codes(node):
    return {alert.code for alert in node.health().alerts}


def test_a_stale_copy_learns_what_was_spent_and_received(world, alice, bob):
    alice.grant(50_000, 30_000)
    alice.deposit(9_000, onchain=True)
    bob.grant(20_000)
    backed_up(world, alice, spare_addresses=0)
    world.run(5)
    alice.send(bob.address(), 60_000, key="later").result()
    bob.send(alice.receive("order-2"), 5_000).result()
    alice.spend_onchain(outside_address(), 2_000).result()
    alice.sync()
    balance, (*_, last) = alice.balance(), alice.events()
    receipt = alice.history(kind="receive")[0]

    copy = restored(world, alice)
    assert copy.balance() == balance
    assert copy.audit().ok
    news = list(copy.events(after=last.cursor))
    assert [(e.operation, e.amount) for e in news if e.kind == "received"] == [(receipt.id, 5_000)]
    (warning,) = [event for event in news if event.code == "restored"]
    assert "idempotency keys" in warning.message
    assert "restored" in codes(copy) and copy.health().ok
    copy.send(bob.address(), all=True).result()
    assert_at_rest(copy)


def test_it_spends_nothing_until_it_has_caught_up_but_can_exit(world, alice, bob):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    backed_up(world, alice, spare_addresses=0)
    world.operator.stop()
    copy = restored(world, alice)
    for call in (
        lambda: copy.send(bob.address(), 1_000),
        lambda: copy.spend_onchain(outside_address(), 1_000, key="maybe-paid"),
        copy.receive,
    ):
        with pytest.raises(Refused, match="is a backup from") as refusal:
            call()
        assert refusal.value.code == "reconciling"
    assert "reconciling" in codes(copy) and not copy.health().ok
    assert copy.exit(all=True, dry_run=True).fee > 0

    copy.process.restart()
    world.operator.start()
    copy.sync()
    assert copy.send(bob.address(), 1_000).result().amount == -1_000


def test_without_its_operator_it_spends_on_chain_what_the_chain_shows_it(world, alice):
    alice.deposit(20_000, onchain=True)
    backed_up(world, alice, spare_addresses=0)
    alice.deposit(9_000, onchain=True)
    world.operator.stop()
    copy = restored(world, alice)
    spend = copy.spend_onchain(address := outside_address(), 15_000).result()
    assert paid_onchain(world, address) == 15_000
    assert copy.balance().onchain == 14_000 - spend.fee


def test_no_token_outlives_a_restore(world, alice):
    stolen = alice.tokens.create("till", "spend")
    backed_up(world, alice)
    assert alice.tokens.get("till").revoked_at is None
    alice.tokens.revoke("till")
    copy = restored(world, alice)
    assert holder_of(copy._link, stolen.token) is None
    assert [event.code for event in copy.events()].count("tokens_revoked") == 1
    new = copy.tokens.create("till-2", "spend")
    copy.process.restart()
    assert holder_of(copy._link, new.token).name == "till-2"


def test_no_address_is_given_twice_and_late_payments_to_them_arrive(world, alice, bob):
    bob.grant(20_000)
    given = [alice.receive() for _ in range(100)]  # Further than any gap.
    backed_up(world, alice)
    given += [alice.receive() for _ in range(30)]
    bob.send(given[-1], 1_000).result()
    given += [alice.receive() for _ in range(40)]
    deposits = [alice.address(boarding=True, new=True) for _ in range(10)]

    copy = restored(world, alice)
    assert copy.receive() not in given
    assert copy.address(boarding=True, new=True) not in deposits
    bob.send(given[-1], 2_000).result()
    copy.sync()
    assert copy.balance().spendable == 3_000


def test_what_was_prepared_or_queued_is_not_paid_again(world, alice, bob):
    first, second = alice.grant(50_000, 30_000)
    alice.deposit(40_000, onchain=True)
    to, payee = bob.address(), outside_address()
    prepared = alice.prepare(to, 1_000, vtxos=[first], key="prepared")
    alice.queue_payment(payee, 5_000, key="payout")
    with alice.process.store.write() as txn:  # As a process of 0.1.0 leaves a command.
        request = Send(alice._payments(to, 3_000, False))
        leave_post(txn, "id", WALLET, Submit(request))
    backed_up(world, alice, spare_addresses=0)
    alice.abort(prepared)
    alice.send(to, 1_000, vtxos=[second]).result()
    alice.sync()

    copy = restored(world, alice)
    world.run(120)
    for repeat in (
        copy.prepare(to, 1_000, vtxos=[first], key="prepared"),
        copy.queue_payment(payee, 5_000, key="payout"),
    ):
        with pytest.raises(OperationFailed, match="may have been carried out") as failure:
            repeat.result()
        assert failure.value.code == "outcome_unknown"
    bob.sync()
    assert (bob.balance().total, paid_onchain(world, payee)) == (1_000, 5_000)
    assert_at_rest(copy)


FLOWS = {
    "payment": lambda node, to: node.send(to, 1_000, key="k"),
    "round": lambda node, to: node.send(to, 1_000, key="k", in_round=True),
    "offboard": lambda node, to: node.send_onchain(outside_address(), 1_000, key="k"),
}


def backups_along(world, node, operation):
    """One at each change of how the operation, or the actor that has it, stands."""
    names, last = [], None

    def note():
        nonlocal last
        movement, actors = operation.movement, ("round/", "transfer/", "offboard/")
        with node.process.store.read() as view:
            states = [s for prefix in actors for s in tables.STATES.values(view, prefix)]
        now = movement.stage, [getattr(s, "phase", None) or s.step for s in states]
        if now != last and movement.status == "pending":
            last = now
            names.append(backed_up(world, node, f"copy{len(names)}", spare_addresses=0))
        return movement.status != "pending"

    assert world.run_until(note)
    return names


@pytest.mark.parametrize("flow", FLOWS)
def test_a_copy_from_any_step_of_a_payment_never_pays_it_twice(world, bob, flow):
    alice = world.wallet("alice", batch_size=1)
    alice.grant(50_000, 30_000)
    operation = FLOWS[flow](alice, bob.address())
    names = backups_along(world, alice, operation)
    assert operation.status == "successful" and len(names) >= 2
    balance = alice.balance()
    for name in names:
        copy = restored(world, alice, name)
        world.run(60)
        repeat = FLOWS[flow](copy, bob.address()).movement
        assert repeat.id == operation.id
        if repeat.stage == "locked":
            assert (repeat.status, repeat.problem.code) == ("cancelled", "outcome_unknown")
        else:
            assert repeat.status == "successful", (
                name,
                repeat.stage,
                repeat.waiting_for,
                repeat.problem,
            )
        assert copy.balance() == balance, name
        assert_at_rest(copy)
        assert copy.audit().ok
        copy.close()
    bob.sync()
    assert bob.balance().total + paid_onchain(world, outside_address()) == 1_000


@pytest.mark.parametrize("flow", FLOWS)
def test_a_payment_that_the_original_never_made_is_not_started_by_the_copy(world, alice, bob, flow):
    alice.grant(50_000)
    operation = FLOWS[flow](alice, bob.address())
    if flow == "round":
        world.run_until(lambda: operation.movement.stage == "submitted")
    backed_up(world, alice, spare_addresses=0)
    alice.close(wait=False)
    copy = restored(world, alice)
    world.run(600)
    assert copy.operation(key="k").movement.problem.code == "outcome_unknown"
    assert copy.balance().spendable == 50_000
    assert_at_rest(copy)


def test_a_copy_from_the_middle_of_a_refresh_finds_the_new_coin(world):
    alice = world.wallet("alice", batch_size=1)
    alice.grant(50_000)
    names = backups_along(world, alice, alice.refresh(all=True))
    coins = [coin.outpoint for coin in alice.vtxos()]
    for name in names[1::3]:
        copy = restored(world, alice, name)
        world.run(120)
        assert [coin.outpoint for coin in copy.vtxos()] == coins, name
        assert_at_rest(copy)
        copy.close()


def test_coins_that_were_refreshed_since_are_neither_refreshed_again_nor_exited(world, alice):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    backed_up(world, alice, spare_addresses=0)
    (old,) = alice.vtxos()
    world.advance(old.expires_at - world.now - DAY / 2)
    alice.sync()
    (new,) = alice.vtxos()
    alice.close()
    world.advance(DAY / 2 - 3 * 3600)
    copy = restored(world, alice)
    assert [coin.outpoint for coin in copy.vtxos()] == [new.outpoint] != [old.outpoint]
    assert copy.history(kind="exit") == copy.history(status="failed") == []


def test_a_crash_while_catching_up_changes_nothing(world, alice, bob):
    alice.grant(50_000)
    backed_up(world, alice, spare_addresses=3)
    alice.send(bob.address(), 1_000).result()
    given = [alice.receive() for _ in range(3)]
    alice.close()
    process = Process(world, world.directory / "copy", Policy(), 1, Extensions())
    world.processes.append(process)
    copy = SimNode(process)
    for commits in itertools.count(1, 7):
        process.crash_after(commits)
        restarts = process.restarts
        world.run_until(lambda before=restarts: process.restarts > before, 5)
        if "reconciling" not in codes(copy):
            break
    process.crash_after(None)
    assert process.restarts > 3
    assert copy.balance().spendable == 49_000
    assert copy.receive() not in given


def test_a_backup_is_private_whole_or_absent_and_overwrites_nothing(world, alice, tmp_path):
    made = alice.backup(tmp_path / "copy")
    files = [path for path in (tmp_path / "copy").rglob("*") if path.name != "lock.mdb"]
    assert {path.name for path in files} == {"arknode.toml", "seed.json", "store", "data.mdb"}
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in files)
    assert (made.pending, made.path) == (0, str(tmp_path / "copy"))
    assert "reconciling" not in codes(alice)
    with pytest.raises(Refused, match="never overwrites"):
        alice.backup(tmp_path / "copy")
    with pytest.raises(StoreError, match="No such file"):
        alice.backup(tmp_path / "missing" / "copy")
    with pytest.raises(InvalidInput):
        alice.backup(tmp_path / "other", spare_addresses=-1)
    (alice.directory / "seed.json").unlink()
    with pytest.raises(StoreError):
        alice.backup(tmp_path / "other")
    assert {path.name for path in tmp_path.iterdir()} == {"alice", "copy"}


def test_the_command_copies_a_running_node(carol, dave, new_user):
    carol.fund()
    spare = new_user("spare")
    with Node.open(carol.directory) as node:
        assert carol.json("backup", spare.directory, "--spare-addresses", 1)["size"] > 0
        node.send(dave.address(), 1_000).result(60)
    assert spare.json("send", dave.address(), 2_000)["status"] == "successful"
    assert spare.balance() == {"spendable": 97_000}


@pytest.mark.parametrize("paid_first", [False, True])
def test_addresses_given_under_terms_that_have_since_changed_are_watched(world, alice, paid_first):
    def give():
        alice.sync()
        fresh = ArkAddress.decode(alice.receive()).script
        return [TxOut(10_000, fresh), TxOut(10_000, alice.script())]

    backed_up(world, alice, spare_addresses=4)
    outputs = give()
    world.operator.rotate_signer()
    outputs += give()
    world.operator.rotate_signer()
    world.operator.configure(exit_delay=world.operator.settings.exit_delay - 512)
    outputs += give()
    alice.close()
    if paid_first:
        world.operator.grant([outputs.pop(2)])
    copy = restored(world, alice)
    world.operator.grant(outputs)
    copy.sync()
    assert copy.balance().total == 60_000


def test_a_backup_scans_only_once_it_has_the_present_terms(world, alice):
    backed_up(world, alice, spare_addresses=0)
    world.operator.rotate_signer()
    alice.sync()
    world.operator.grant([TxOut(10_000, ArkAddress.decode(alice.receive()).script)])
    alice.close()
    process = Process(world, world.directory / "copy", Policy(), 1, Extensions())
    world.processes.append(process)
    copy = SimNode(process)
    process.intercept = lambda x: Fault.LOSE if getattr(x, "path", "") == "/v1/info" else None
    world.run(300)
    process.intercept = None
    world.run(600)
    assert (copy.balance().total, "reconciling" in codes(copy)) == (10_000, False)
