"""Format 1 had a second table of coins, which a node's first start merges into the first."""

import contextlib
import json
import tarfile
from pathlib import Path

import pytest

from arknode import Reader
from arknode.api.channel_views import ChannelInfo
from arknode.engine.wiring import own_flows
from arknode.sim.world import World
from arknode.storage import coins, format1, runtime
from arknode.storage.channels import all_channels
from arknode.storage.migrations import FORMAT, stored_format
from arknode.storage.store import Store
from tests.books import DAY, assert_audited
from tests.releases.stops import SUFFIX, load, unpack

FOLDER = Path(__file__).parent


@pytest.fixture
def now(tmp_path):
    """Alice and Bob have an open channel."""
    with tarfile.open(FOLDER / "0.1.0.tar.xz") as tar:
        for member in tar:
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(tar.extractfile(member).read())
    return json.loads((tmp_path / "facts.json").read_text())["now"]


def store_of(wallet):
    return contextlib.closing(Store.open(wallet / "store"))


def answers(store, now):
    """What `recovery_vtxos`, `channels` and an export read."""
    templates = own_flows().templates
    with store.read() as view:
        kept = [
            (coin, templates.spender_of(view, at), templates.of(view, at).export(view, at))
            for coin in coins.all_custom(view)
            for at in [coin.outpoint]
        ]
        return kept, [ChannelInfo.of(view, channel, now) for channel in all_channels(view)]


def assert_same_after_migrating(wallet, now):
    with store_of(wallet) as store:
        before = answers(store, now)
        with store.read() as view:
            assert stored_format(view) == 1
            assert [coin for coin, _, _ in before[0]] == list(coins.FORMAT_1_CUSTOM.values(view))
        store.migrate()
        assert answers(store, now) == before
        with store.read() as view:
            assert stored_format(view) == FORMAT
            assert coins.FORMAT_1_CUSTOM.is_empty(view)
            assert runtime.TIMERS.is_empty(view, "recovery ")
    with Reader.of(wallet) as reader:
        assert_audited(reader)
    return before


def test_an_open_channel_reads_the_same_in_the_store_and_in_a_backup_of_it(tmp_path, now):
    with Reader.of(tmp_path / "bob") as reader:
        reader.backup(tmp_path / "copy")
    kept, (channel,) = assert_same_after_migrating(tmp_path / "bob", now)
    assert (channel.state, [terms.id for _, _, terms in kept]) == ("open", [channel.id])
    assert assert_same_after_migrating(tmp_path / "copy", now) == (kept, [channel])


def test_a_closed_channel_stays_closed(tmp_path):
    stops = load(FOLDER / f"0.1.0{SUFFIX}")["close_channel"]["stops"]
    unpack(stops, tmp_path)
    [(coin, _, _)], (channel,) = assert_same_after_migrating(tmp_path / "bob", stops[-1]["now"])
    assert coin.spent_by and (channel.state, channel.closed_by) == ("closed", coin.spent_by)


def test_a_coin_of_no_channel_becomes_recovery_only(tmp_path, now):
    with store_of(tmp_path / "bob") as store, store.write() as txn:
        (key,) = runtime.STATES.keys(txn, "channel/")
        runtime.STATES.delete(txn, key)
    [(_, _, terms)], channels = assert_same_after_migrating(tmp_path / "bob", now)
    assert (terms, channels) == (None, [])


def test_a_failed_migration_leaves_format_1_whole(tmp_path, now, monkeypatch):
    monkeypatch.setattr(format1.runtime, "set_timer", lambda *_: 1 / 0)
    with store_of(tmp_path / "bob") as store, pytest.raises(ZeroDivisionError):
        store.migrate()
    monkeypatch.undo()
    assert len(assert_same_after_migrating(tmp_path / "bob", now)[0]) == 1


def test_a_migrated_channel_still_warns_and_acts_at_its_deadlines(tmp_path, now):
    with World(tmp_path, seed=1, start=now, keep_devnet=True) as world:
        bob = world.wallet("bob")
        (channel,) = bob.channels()

        def warnings():
            return {event.code for event in bob.events() if channel.outpoint in event.outpoints}

        world.advance(channel.expires_at - world.now - 2 * DAY - 3600)
        assert warnings() == set()
        world.advance(2 * DAY - 6 * 3600)
        assert warnings() == {"recovery_expiring"}
        world.advance(2 * 3600)
        assert warnings() == {"recovery_expiring", "exit_declined"}  # He has no fee coin.
