"""A damaged wallet says so, stops spending, and gives no wrong answer."""

import contextlib
import os
import random
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from arknode import Reader, StoreError
from arknode.actors.scripts import current_lock
from arknode.messages.coins import Purpose
from arknode.sim.world import World
from arknode.storage import runtime
from arknode.storage.store import DATA_FILE, Store
from arknode.storage.wallet import IDENTITY, SCRIPTS
from tests.books import DAY, assert_audited
from tests.node.cli.shell import arknode
from tests.storage.harm import (
    PAGE,
    REPORTED,
    answer,
    flipped,
    opened,
    put_in_place,
    replaced,
    zeroed,
)

FLIPS = int(os.environ.get("ARKNODE_TEST_FLIPS", "40"))
QUESTIONS = [
    Reader.history,
    Reader.export_exit,
    lambda reader: reader.balance().total,
    lambda reader: [(coin.outpoint, coin.amount) for coin in reader.vtxos()],
    lambda reader: reader.operation(key="rent").movement,
    lambda reader: list(reader.events()),
]


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """The directory of a closed wallet that has been paid and has paid."""
    with World(tmp_path_factory.mktemp("used")) as world:
        alice, bob = world.wallet("alice"), world.wallet("bob")
        alice.grant(500_000)
        for key in ("rent", "food", "tax"):
            alice.send(bob.address(), 10_000, key=key).result()
        world.settle()
        return alice.directory


@pytest.fixture
def wallet(used, tmp_path):
    return Path(shutil.copytree(used, tmp_path / "wallet"))


def verdicts(wallet, harms):
    data, tally = (wallet / "store" / DATA_FILE).read_bytes(), Counter()
    with Reader.of(wallet) as reader:
        right = [ask(reader) for ask in QUESTIONS]
    for harm in harms(data):
        put_in_place(wallet / "store", harm)
        verdict = REPORTED
        with opened(Reader.of, wallet) as reader:
            if reader:
                answers = [answer(ask, reader) for ask in QUESTIONS]
                assert all(a in (b, REPORTED) for a, b in zip(answers, right, strict=True))
                found = reader.audit().problems
                assert {finding.code for finding in found} <= {REPORTED}
                assert found or answers == right
                verdict = "harmless" if not found else verdict
                verdict = "mendable" if found and "mends" in found[0].message else verdict
        tally[verdict] += 1
    print(dict(tally))
    return tally


def test_random_flip_is_harmless_or_reported(wallet):
    def harms(data):
        return (flipped(data, bit) for bit in random.Random(1).sample(range(8 * len(data)), FLIPS))

    tally = verdicts(wallet, harms)
    assert tally["harmless"] and tally["mendable"] + tally[REPORTED]


def test_zeroed_page_is_harmless_or_reported(wallet):
    tally = verdicts(wallet, lambda data: (zeroed(data, n) for n in range(len(data) // PAGE)))
    assert tally[REPORTED] > 10


def audited(wallet):
    result = arknode("--dir", wallet, "--json", "audit")
    return result.status, [(found["code"], found["subject"]) for found in result.json["problems"]]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("store/data.mdb", b"\xde\xc0\xef\xbe", b"\xde\xc0\xef\xbf"),
        ("store/data.mdb", b"identity/", b"identitx/"),
        ("seed.json", b'"version": 1', b'"version": 3'),
        ("seed.json", b'"mnemonic": "', b'"mnemonic": "a'),
        ("arknode.toml", b"operator_url", b"operator_urm"),
    ],
)
def test_audit_names_the_damaged_file(wallet, name, old, new):
    (wallet / name).write_bytes((wallet / name).read_bytes().replace(old, new))
    assert audited(wallet) == (1, [(REPORTED, name)])


def stored_script(node):
    with node.process.store.read() as view:
        script = current_lock(view, Purpose.VTXO).script
        row = view.get(SCRIPTS.prefix + script.hex().encode())
    return row[: row.index(script) + len(script)]


def test_flipped_script_is_reported_then_mended_and_takes_no_change(world, alice, bob):
    alice.grant(100_000)
    address, row = alice.address(), stored_script(alice)
    replaced(alice.process.store.path, row, flipped(row, 8 * len(row) - 1))
    assert [finding.code for finding in alice.audit().problems] == [REPORTED]
    assert alice.address() == address
    alice.send(bob.address(), 1_000).result()
    assert alice.send(bob.address(), all=True).result().amount == -99_000
    assert_audited(alice)
    assert "store_mended" in [alert.code for alert in alice.health().alerts]
    world.advance(8 * DAY)
    assert "store_mended" not in [alert.code for alert in alice.health().alerts]


def test_script_that_was_wrong_before_it_had_a_checksum_is_derived_again(alice):
    address = alice.address()
    with alice.process.store.write() as txn:
        lock = current_lock(txn, Purpose.VTXO)
        own = replace(SCRIPTS.need(txn, lock.script.hex()), label="kept")
        wrong = replace(lock, script=flipped(lock.script, 99))
        SCRIPTS.put(txn, lock.script.hex(), replace(own, lock=wrong))
    assert REPORTED in [finding.code for finding in alice.audit().problems]
    assert alice.address() == address
    with alice.process.store.read() as view:
        assert SCRIPTS.need(view, lock.script.hex()) == own


def test_every_stored_xpub_is_checked_against_the_seed(alice):
    with alice.process.store.write() as txn:
        identity = IDENTITY.need(txn)
        IDENTITY.put(txn, "", replace(identity, xpubs=identity.xpubs * 2))
    with pytest.raises(StoreError, match="epoch 1"):
        alice.process.restart()


def test_damage_in_a_turn_stops_spending_and_is_no_crash(world, alice, bob):
    alice.grant(100_000)
    to, row, store = bob.address(), stored_script(alice), alice.process.store
    replaced(store.path, row, row[:-2] + bytes(byte ^ 0xFF for byte in row[-2:]))
    assert answer(alice.send, to, 1_000) == REPORTED
    world.run(600)
    assert answer(alice.receive) == REPORTED
    assert answer(alice.backup, world.directory / "copy") == REPORTED
    assert bob.balance().total == 0
    replaced(store.path, row[:-2] + bytes(byte ^ 0xFF for byte in row[-2:]), row)
    assert (alice.health().ok, alice.health().alerts[0].code) == (False, REPORTED)
    with store.read() as view:
        assert runtime.DEAD.is_empty(view) and runtime.HEALTH.is_empty(view)
    assert len(alice.history()) == 1


def test_old_store_with_a_broken_page_is_not_upgraded(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "releases/0.2.0.dev0.tar.xz") as tar:
        data = tar.extractfile(f"alice/store/{DATA_FILE}").read()
    outcomes = set()
    for page in range(2, len(data) // PAGE, 3):
        put_in_place(tmp_path, harmed := zeroed(data, page))
        with opened(Store.open, tmp_path) as store:
            outcomes.add(outcome := answer(store.migrate) if store else REPORTED)
        assert outcome is None or (tmp_path / DATA_FILE).read_bytes() == harmed
    assert REPORTED in outcomes


FORKING = """
import os, sys
from arknode import Node, NotRunning, Reader
from arknode.messages.wallet import Closing
from arknode.storage.lock import DirectoryLock

with Node.open(sys.argv[1]) as node:
    ref = node._link.actor("wallet")
    if not (child := os.fork()):
        uses = [node.balance, node.address, node.sync, lambda: next(node.events())]
        uses += [lambda: ref.ask(Closing())]
        for use in uses:
            try:
                use()
            except NotRunning as error:
                print("forked" in error.message, flush=True)
        print(Reader.of(sys.argv[1]).health().running, flush=True)
        sys.exit()
    status = os.waitpid(child, 0)[1]
    print(status, DirectoryLock(node.directory).is_held_elsewhere(), bool(node.receive()))
    print(node.audit().ok)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_is_refused_at_once_and_its_exit_harms_nothing(carol):
    command = [sys.executable, "-c", FORKING, carol.directory]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout.split() == [*["True"] * 6, "0", "True", "True", "True"], done.stderr


def test_wallet_opens_in_the_same_process_once_its_file_is_put_back(wallet):
    data = (wallet / "store" / DATA_FILE).read_bytes()
    for page in range(len(data) // PAGE):
        put_in_place(wallet / "store", zeroed(data, page))
        with opened(Reader.of, wallet):
            pass
        (wallet / "store" / DATA_FILE).write_bytes(data)
        with Reader.of(wallet) as reader:
            assert reader._link.store.damage() is None


def test_health_reports_damage_that_another_process_found(wallet):
    with contextlib.closing(Store.open(wallet / "store")) as store, store.write() as txn:
        for number in range(9):  # Far from all that health reads.
            txn.put(b"zz/%d" % number, b"row %d" % number + bytes(1900))
    replaced(wallet / "store", b"row 8", b"ROW 8")
    assert audited(wallet) == (1, [(REPORTED, "store/data.mdb")])
    with Reader.of(wallet) as reader:
        assert REPORTED in [alert.code for alert in reader.health().alerts]
