"""The rows for restoring, and the mirror."""

import errno
import re
import shutil
from unittest import mock

import pytest

from arknode import OperationFailed, Policy
from arknode.engine import mirroring
from arknode.storage import mirror, mirror_writer
from tests.books import DAY
from tests.node.alerts.table import (
    funded,
    row,
    run,
    says,
)
from tests.node.mirrors import log_of, mirrored, unmount


@row("scan_incomplete")
def restore_cut_short(world):
    node = world.wallet("again", mnemonic=funded(world).mnemonic())
    node.sync()
    world.operator.stop()
    with pytest.raises(OperationFailed):
        node.restore()
    world.operator.start()
    run(node, (yield node), "restore")


@row("reconciling")
def backup_without_its_operator(world):
    funded(world).backup(world.directory / "copy")
    world.operator.stop()
    copy = world.wallet("copy")
    world.run(10)
    message = yield copy
    world.operator.start()
    run(copy, message, "sync")


@row("restored")
def lately_restored(world):
    world.wallet("alice").backup(world.directory / "copy")
    copy = world.wallet("copy")
    copy.sync()
    says((yield copy), "after a week")
    world.advance(7 * DAY + 60)


@row("restore_gap")
def many_unpaid_addresses(world):
    node = world.wallet("alice")
    for _ in range(120):
        node.address(onchain=True, new=True)
    gap = int(re.search(r"set noted_gap = (\d+)", (yield node))[1])
    node.process.policy = Policy(noted_gap=gap)
    node.process.restart()


@row("mirror_off")
def mirror_not_named(world):
    mirrored(world).close()
    node = world.wallet("alice")
    says((yield node), "set `mirror`", "start the node again")
    node.close()
    yield mirrored(world)


@row("mirror_same_disk")
def mirror_beside_the_wallet(world):
    node = mirrored(world)
    world.run(mirroring.NOTE_SECONDS + 1)
    says((yield node), "name a directory on another")
    node.close()
    told = mirror_writer.Progress
    with mock.patch.object(mirror_writer, "Progress", lambda *said: told(*said[:-1], False)):
        node = world.wallet("alice", mirror=world.directory / "far")
        world.run(mirroring.NOTE_SECONDS + 1)
        yield node


def _change(world, node):
    node.receive()
    world.run(30)


@row("mirror_missing")
def mirror_unmounted(world):
    node = mirrored(world, mirror_wait=True)
    unmount(world)
    _change(world, node)
    run(node, (yield node), "mirror reset")
    world.run(90)


@row("mirror_behind")
def mirror_hung(world):
    node = mirrored(world)
    node.process.mirror_hangs = True
    _change(world, node)
    world.run(mirror.LATE_SECONDS)
    says((yield node), "check that its disk answers")
    node.process.mirror_hangs = False
    world.run(90)


def _unwritable(world, number, remedy):
    node = mirrored(world)
    with mock.patch.object(mirror_writer, "_write_synced", side_effect=OSError(number, "no")):
        _change(world, node)
        says((yield node), remedy)
    world.run(90)


@row("mirror_full")
def mirror_full(world):
    yield from _unwritable(world, errno.ENOSPC, "make room")


@row("mirror_failing")
def mirror_failing(world):
    yield from _unwritable(world, errno.EIO, "mend or mount its disk")


@row("mirror_damaged")
def mirror_damaged(world):
    mirrored(world).close()
    log_of(world).write_bytes(bytes(log_of(world).stat().st_size))
    node = mirrored(world)
    run(node, (yield node), "mirror reset")
    world.run(90)


@row("mirror_foreign")
def mirror_of_another_wallet(world):
    mirrored(world).close()
    node = mirrored(world, "carol")
    says((yield node), "name another directory")
    node.close()
    yield world.wallet("carol", mirror=world.directory / "own")


@row("mirror_ahead")
def mirror_newer_than_the_store(world):
    node = mirrored(world)
    shutil.copytree(node.directory, world.directory / "older")
    _change(world, node)
    node.close()
    older = mirrored(world, "older")
    _change(world, older)
    run(older, (yield older), "mirror reset")
    world.run(90)
