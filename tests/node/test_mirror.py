"""A mirror follows its store through any trouble on either side, and says when it cannot."""

import errno
import os
import random
import shutil
import stat

import pytest
from prometheus_client import CollectorRegistry

from arknode import DurableActor, InvalidInput, Node, Refused, StoreError, Timeout
from arknode.metrics import NodeCollector
from arknode.storage import mirror, mirror_writer
from arknode.storage.mirror_log import LogReader
from arknode.storage.txn import Index
from tests.books import assert_at_rest, crash_at_every_commit, retried
from tests.node.mirrors import (
    alerts,
    assert_current,
    log_of,
    lose_disk,
    mirrored,
    rows_in,
    rows_of,
    unmount,
)


@pytest.fixture
def alice(world):
    node = mirrored(world)
    node.grant(50_000, 30_000)
    assert_current(world, node)
    return node


def copies_made(world):
    """Tells one writing of the whole wallet from another."""
    with log_of(world).open("rb") as file:
        return next(LogReader(file).frames()).head


def test_it_holds_every_row_and_restores_keys_labels_and_payees(world, alice, bob):
    bob.grant(9_000)
    paid = alice.send(bob.address(), 1_000, key="rent", label="March").result()
    bob.send(alice.receive("order-7"), 2_000).result()
    later = alice.receive("order-8")
    alice.sync()
    assert_current(world, alice)
    assert stat.S_IMODE(log_of(world).stat().st_mode) == 0o600
    history = alice.history()

    again = lose_disk(world, alice, mirror=world.directory / "mirror")
    again.sync()
    assert again.history() == history
    assert again.send(bob.address(), 1_000, key="rent").id == paid.id
    bob.send(later, 3_000).result()
    again.sync()
    assert again.history(limit=1)[0].label == "order-8"
    assert again.audit().ok
    assert_current(world, again)  # It goes on in the mirror that it came from.


def test_a_table_that_it_has_never_heard_of_is_mirrored(world):
    class Guest(DurableActor):
        kind, singleton = "guest", True

        def receive(self, turn, message):
            Index("zz_new").put(turn.txn, str(Index("zz_new").count(turn.txn)), "kept")

    node = mirrored(world, actors=[Guest()])
    node.process.restart()
    assert_current(world, node)
    assert rows_in(log_of(world))[b"zz_new/1"] == b"kept"


def test_a_kill_at_any_commit_costs_no_new_copy(world, bob):
    alice, keys = mirrored(world, batch_size=1), iter(range(99))
    alice.grant(50_000)
    first = copies_made(world)

    def pay(node):
        key = str(next(keys))
        return retried(lambda: node.send(bob.address(), 1_000, key=key)).result()

    assert crash_at_every_commit(lambda: alice, pay, lambda *_: assert_current(world, alice)) > 4
    assert copies_made(world) == first


def test_a_log_cut_at_any_byte_gives_the_last_whole_commit(world, alice, bob):
    before, start = rows_of(alice), log_of(world).stat().st_size
    alice.process.mirror_hangs = True
    alice.receive("label")
    alice.process.mirror_hangs = False
    assert alice.process.work_on_mirror()
    whole, cut = log_of(world).read_bytes(), world.directory / "cut.log"
    for size in range(start, len(whole)):
        cut.write_bytes(whole[:size])
        with cut.open("rb") as file:
            reader = LogReader(file)
            assert (reader.last().end, reader.damaged) == (start, False)
    assert rows_in(cut) == before


@pytest.mark.parametrize("tail", ["torn", "zeros", "repeated"])
def test_it_mends_what_a_kill_left_at_the_end_of_the_log(world, alice, tail):
    first, whole = copies_made(world), log_of(world).read_bytes()
    with log_of(world).open("rb") as file:
        frame = whole[LogReader(file).last().head.offset :]
    alice.process.kill()
    added = {"torn": frame[:-9], "zeros": bytes(4096), "repeated": frame}[tail]
    log_of(world).write_bytes(whole + added)
    alice.process.start()
    assert_current(world, alice)
    assert (copies_made(world) == first) == (tail == "torn")
    assert not alice.mirror.verify().damaged


def test_a_flipped_bit_is_never_believed(world, alice, bob):
    alice.send(bob.address(), 1_000).result()
    assert_current(world, alice)
    whole, rng = log_of(world).read_bytes(), random.Random(1)
    for at in (0, len(whole) - 1, *rng.sample(range(len(whole)), 200)):
        log_of(world).write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(StoreError) as failure:
            alice.mirror.verify()
        assert failure.value.code == "mirror_damaged"

    log_of(world).write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert Node.restore_mirror(log_of(world), world.directory / "most").damaged
    log_of(world).write_bytes(whole[:40] + bytes([whole[40] ^ 1]) + whole[41:])
    with pytest.raises(StoreError, match="is damaged"):
        Node.restore_mirror(log_of(world), world.directory / "none")
    assert os.listdir(world.directory / "none") in ([], ["node.lock"])
    assert alice.mirror.reset().read_bytes()[41:] == whole[41:]
    alice.receive()
    assert_current(world, alice)


def test_compaction_bounds_the_log_and_is_safe_to_kill(world, alice, monkeypatch):
    monkeypatch.setattr(mirror_writer, "SLACK_BYTES", 0)
    monkeypatch.setattr(mirror_writer, "CHUNK_BYTES", 2_000)
    copies, process, kills = set(), alice.process, 0
    for number in range(120):
        alice.receive(f"label {number}")
        process.commit()
        process.work_on_mirror()  # One pass, so changes come between the chunks of a copy.
        process.commit()
        process.work_on_mirror()
        if kills < 2 and number % 3 == 0 and list(log_of(world).parent.glob("*.partial")):
            kills += 1
            process.restart()
            world.step()
        else:
            assert rows_in(log_of(world)) == rows_of(alice)
        copies.add(copies_made(world))
    assert_current(world, alice)
    with log_of(world).open("rb") as file:
        last = LogReader(file).last()
    assert kills == 2 and len(copies) > 2 and last.end <= 2 * last.head.base
    assert os.listdir(log_of(world).parent) == ["mirror.log"]


def test_an_unmounted_disk_is_not_written_under(world, alice, bob):
    first, mount = copies_made(world), unmount(world)
    alice.send(bob.address(), 1_000).result()
    alice.process.restart()
    world.run(30)
    assert alerts(alice)["mirror_missing"].level == "warning"
    assert "mirror_missing" in [trouble.problem.code for trouble in alice.dump().troubles]
    assert alice.mirror.status().lag >= 30 and not os.listdir(world.directory / "mirror")
    with pytest.raises(Timeout, match="mount its disk"):
        alice.mirror.wait(1)
    mount()
    assert_current(world, alice)
    assert copies_made(world) == first

    unmount(world)  # For good, this time.
    alice.receive()
    world.settle()
    assert "arknode mirror reset" in alerts(alice)["mirror_missing"].message
    assert alice.mirror.reset() is None
    assert_current(world, alice)


def test_a_hung_mirror_is_noticed_and_a_long_journal_is_dropped(world, alice, monkeypatch):
    monkeypatch.setattr(mirror, "MAX_JOURNAL", 5)
    first, alice.process.mirror_hangs = copies_made(world), True
    for _ in range(9):
        alice.receive()
    assert not alerts(alice)
    world.run(mirror.LATE_SECONDS)
    assert list(alerts(alice)) == ["mirror_behind"]
    with alice.process.store.read() as view:
        assert mirror.JOURNAL.count(view) == 5
    alice.process.mirror_hangs = False
    assert_current(world, alice)
    assert copies_made(world) != first


def test_a_full_disk_keeps_the_last_whole_commit(world, alice, bob, monkeypatch):
    def half_written(file, data):
        file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    before = log_of(world).read_bytes()
    with monkeypatch.context() as full:
        full.setattr(mirror_writer, "_write_synced", half_written)
        alice.send(bob.address(), 1_000).result()
        world.run(5)
        assert "make room" in alerts(alice)["mirror_full"].message
        assert log_of(world).read_bytes() == before
    assert_current(world, alice)


def test_no_room_to_compact_is_no_reason_to_fall_behind(world, alice, monkeypatch):
    def only_small(file, data, write=mirror_writer._write_synced):
        if data.startswith(b"arknode mirror"):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(file, data)

    first = copies_made(world)
    monkeypatch.setattr(mirror_writer, "SLACK_BYTES", -(1 << 30))
    monkeypatch.setattr(mirror_writer, "_write_synced", only_small)
    alice.receive()
    assert_current(world, alice)
    assert copies_made(world) == first and os.listdir(log_of(world).parent) == ["mirror.log"]


def test_another_wallets_mirror_is_left_alone(world, alice):
    alice.close()
    before = log_of(world).read_bytes()
    carol = mirrored(world, "carol")
    assert "name another directory" in alerts(carol)["mirror_foreign"].message
    for call in (carol.mirror.reset, carol.mirror.verify):
        with pytest.raises(StoreError, match="another wallet"):
            call()
    carol.close()
    assert log_of(world).read_bytes() == before
    carol = world.wallet("carol", mirror=world.directory / "carols")
    assert not alerts(carol)


def test_an_older_store_never_overwrites_it_however_far_it_runs_on(world, alice, bob):
    shutil.copytree(alice.directory, world.directory / "older")
    alice.send(bob.address(), 1_000, key="k").result()
    alice.close()
    before = log_of(world).read_bytes()
    older = mirrored(world, "older")
    for _ in range(40):  # Past the mirror's own count of commits.
        older.receive()
    world.run(20)
    assert "restore --mirror" in alerts(older)["mirror_ahead"].message
    assert log_of(world).read_bytes() == before

    kept = older.mirror.reset()
    assert_current(world, older)
    older.close()
    Node.restore_mirror(kept, world.directory / "newer", spare_addresses=0)
    assert world.wallet("newer").operation(key="k").status == "successful"


def test_commits_made_while_it_was_off_are_not_missed(world, alice, bob):
    alice.close()
    alice = world.wallet("alice")
    alice.send(bob.address(), 1_000).result()
    assert list(alerts(alice)) == ["mirror_off"] and not alice.mirror.status().current
    with pytest.raises(Refused, match="keeps no mirror"):
        alice.mirror.wait()
    alice.close()
    assert_current(world, mirrored(world))


def test_closing_leaves_it_current(world, alice):
    alice.receive("last")
    alice.close()
    with Node.of(alice.directory) as reader:
        assert reader.mirror.status().current
        assert rows_in(log_of(world)) == rows_of(reader)


def test_bad_input_is_refused(world, alice):
    with pytest.raises(InvalidInput, match="none is named"):
        world.wallet("carol", mirror_wait=True)
    with pytest.raises(InvalidInput, match="another disk"):
        world.wallet("carol", mirror=world.directory / "carol" / "mirror")
    with pytest.raises(Refused, match="already holds a wallet"):
        Node.restore_mirror(log_of(world).parent, alice.directory)
    with pytest.raises(StoreError, match="no mirror at"):
        Node.restore_mirror(world.directory / "nowhere", world.directory / "new")
    assert not (world.directory / "new").exists()


def test_bytes_per_payment_do_not_grow_with_the_wallet(world, alice, bob):
    def cost():
        before = alice.process.mirroring.writer.written
        alice.send(bob.address(), 1_000).result()
        world.run(1)
        return alice.process.mirroring.writer.written - before

    small = cost()
    alice.grant(*[20_000] * 40)
    world.run(1)
    assert cost() < 1.5 * small
    assert_at_rest(alice)


def test_metrics_show_how_far_behind_it_is(world, alice):
    registry = CollectorRegistry()
    registry.register(NodeCollector(alice))

    def gauges():
        names = ("up", "lag_seconds", "bytes")
        return [registry.get_sample_value(f"arknode_mirror_{name}") for name in names]

    size = log_of(world).stat().st_size
    assert gauges() == [1, 0, size]
    alice.process.mirror_hangs = True
    alice.receive()
    world.run(20)
    assert gauges() == [0, pytest.approx(20), size]
