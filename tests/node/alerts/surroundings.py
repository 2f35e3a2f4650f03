"""The rows for the process, its disk, the servers and the time."""

import errno
import shutil
from unittest import mock

import pytest

from arknode import Policy, StoreError
from arknode.actors.scanner import outputs
from arknode.actors.scripts import current_lock
from arknode.adapters.transport import Reply
from arknode.engine.link import Link
from arknode.messages.coins import Purpose
from arknode.protocol.network import Network
from arknode.reader import Reader
from arknode.sim.transport import Fault
from arknode.storage.pulse import Pulse
from arknode.storage.scanner import OWED
from arknode.storage.wallet import SCRIPTS
from tests.books import DAY, outside_address
from tests.node.alerts.table import (
    HOUR,
    announce,
    chain_requests,
    funded,
    row,
    run,
    says,
)
from tests.probes import losing, stored
from tests.storage.harm import flipped, replaced

# The process and its disk.


@row("not_running")
def stopped(world):
    node = world.wallet("alice")
    node.process.kill()
    says((yield node), "`arknode run`")
    node.process.start()


@row("frozen")
def frozen(world):
    node = world.wallet("alice")
    with mock.patch.object(node.process, "pulse", lambda: Pulse(60, "", 4321)):
        says((yield node), "process 4321", "kill it and start it again")
    node.process.restart()


@row("disk_low")
def disk_nearly_full(world):
    node, usage = world.wallet("alice"), shutil.disk_usage(world.directory)
    with mock.patch.object(shutil, "disk_usage", return_value=usage._replace(free=5 << 20)):
        says((yield node), "make room")
    with mock.patch.object(shutil, "disk_usage", return_value=usage._replace(free=1 << 30)):
        yield node


@row("disk_failing")
def disk_full(world):
    node, full = world.wallet("alice"), StoreError("no room", "disk_full")
    with mock.patch.object(node.process.store, "write", side_effect=full):
        world.run(40)
        says((yield node), "Make room", "goes on by itself")
    world.run(20)


@row("disk_failing")
def disk_gone(world):
    node = world.wallet("alice")
    with mock.patch.object(shutil, "disk_usage", side_effect=OSError(errno.ENOENT, "gone")):
        says((yield node), "mount its disk")


@row("invalid_config")
def mistyped_setting(world):
    node = world.wallet("alice")
    file = node.directory / "arknode.toml"
    good = file.read_text()
    file.write_text(f"typo = 1\n{good}")
    with Reader(Link.to(node.directory)) as outside:
        says((yield outside), "typo", "arknode.toml")
        file.write_text(good)
        yield outside


def _script_row(node):
    def read(view):
        script = current_lock(view, Purpose.VTXO).script
        row = view.get(SCRIPTS.prefix + script.hex().encode())
        return row[: row.index(script) + len(script)]

    return stored(node, read)


@row("store_mended")
def flipped_bit(world):
    node = world.wallet("alice")
    record = _script_row(node)
    replaced(node.process.store.path, record, flipped(record, 8 * len(record) - 1))
    node.address()
    node.sync()
    message = yield node
    run(node, message, "backup", world.directory / "copy")
    says(message, "after a week")
    world.advance(7 * DAY + 60)


@row("store_damaged")
def damaged_record(world):
    node = funded(world)
    node.backup(world.directory / "copy")
    record, payee = _script_row(node), node.address()
    damaged = record[:-2] + bytes(byte ^ 0xFF for byte in record[-2:])
    replaced(node.process.store.path, record, damaged)
    with pytest.raises(StoreError):
        node.send(payee, 1_000).result()
    replaced(node.process.store.path, damaged, record)  # Or `health` could only raise the same.
    says((yield node), "put back a backup")
    node.process.kill()
    copy = world.wallet("copy")
    copy.sync()
    assert copy.balance().spendable == 50_000
    yield copy


# The operator.


@row("operator_unreachable")
def operator_away(world):
    node = world.wallet("alice")
    world.operator.stop()
    node.sync()
    says((yield node), "keeps trying", "operator_url")
    world.operator.start()
    world.run(200)


@row("operator_key_changed")
def unannounced_key(world):
    node = world.wallet("alice")
    world.operator.rotate_signer()
    announce(node, deprecated=())
    run(node, (yield node), "trust")


@row("wrong_operator")
def another_operator(world):
    node = funded(world)
    other = world.operator.keys.connector[1:]
    announce(node, signer=other, forfeit_key=other)
    message = yield node
    says(message, "put the old URL back", "restart")
    assert "trust" not in message
    node.process.restart()
    world.settle()
    assert node.balance().spendable == 50_000


@row("wrong_network")
def operator_of_another_network(world):
    node = world.wallet("alice")
    announce(node, network=Network.SIGNET)
    says((yield node), "put the old operator_url back", "restart")
    node.process.restart()
    world.settle()


# The chain and the time.


@row("chain_unreachable")
def chain_source_away(world):
    node = world.wallet("alice")
    node.process.intercept = losing("/blocks/tip", Fault.LOSE)
    world.run(40)
    says((yield node), "keeps trying", "the chain source")
    node.process.intercept = None
    world.run(40)


@row("chain_incomplete")
def unanswered_transaction(world):
    node = world.wallet("alice")
    node.deposit(50_000, onchain=True)
    world.chain.auto_mine = False
    txid = node.spend_onchain(outside_address(), 5_000).wait(5).txid
    node.process.intercept = losing(f"/tx/{txid}", Fault.LOSE)
    world.chain.mine(1)
    node.sync()
    says((yield node), "asks again")
    node.process.intercept = None
    world.run(40)


@row("chain_catching_up")
def more_addresses_than_one_look_takes(world):
    node = world.wallet("alice")
    node.process.kill()
    world.chain.mine(200)
    with mock.patch.object(outputs, "SCRIPTS_PER_LOOK", 1):
        node.process.start()
        world.run_until(lambda: not stored(node, OWED.is_empty), 60)
        says((yield node), "keep the node running")
        world.run(60)


@row("no_fee_rate")
def no_estimate(world):
    node = world.wallet("alice")
    node.process.intercept = chain_requests(Reply(404), "fee")
    node.sync()
    says((yield node), "fallback_fee_rate")
    node.process.policy = Policy(fallback_fee_rate=2)
    node.process.restart()
    node.sync()
    assert [alert.level for alert in node.health().alerts] == ["notice"]
    node.process.intercept = None
    node.process.restart()
    node.sync()


@row("chain_stale")
def frozen_source(world):
    node = world.wallet("alice")
    node.process.intercept = losing("/tip/hash", Reply(200, world.chain.tip.hash.encode()))
    world.advance(4 * HOUR)
    says((yield node), "4 hours old", "bring the source up to date")
    node.process.intercept = None
    world.run(40)


@row("clock_wrong")
def fast_clock(world):
    node = world.wallet("alice")
    node.process.skew = 2 * DAY
    world.run(40)
    says((yield node), "2 days ahead", "set the clock")
    node.process.skew = 0
    world.run(40)


@row("clock_differs")
def slightly_slow_clock(world):
    node = world.wallet("alice")
    world.run(HOUR / 2)
    node.process.skew = -1_200
    node.process.restart()
    world.run(40)
    says((yield node), "20 minutes behind", "set the clock")
    node.process.skew = 0
    world.run(40)


@row("deep_reorg")
def deep_reorg(world):
    node = world.wallet("alice")
    world.chain.mine(8)
    node.sync()
    world.chain.reorg(7)
    node.sync()
    run(node, (yield node), "accept-reorg")
