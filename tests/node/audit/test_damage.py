"""Damage of each kind that an audit checks, planted in a wallet with work of every sort in hand."""

import threading
from dataclasses import replace

import pytest

from arknode.audit import audit
from arknode.messages.runtime import DeadLetter, Mail
from arknode.messages.scanner import Eventuality
from arknode.reader import Reader
from arknode.sim.world import World
from arknode.storage import actions, ancestry, coins, exits, fraud, onchain, rotation, runtime
from arknode.storage.balance import BALANCE, BY_CATEGORY
from arknode.storage.reaper import REAPABLE
from arknode.storage.receiver import INCOMING_DUE, INCOMING_SETTLED
from arknode.storage.transfers import OPEN_TRANSFERS
from arknode.storage.wallet import EVENTUALITIES, SCRIPTS_FOR
from tests.books import outside_address
from tests.node.cli.shell import arknode

NOWHERE = "00" * 32 + ":0"


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with World(tmp_path_factory.mktemp("audit")) as world:
        node = world.wallet("alice")
        paid, prepared, leaving = node.grant(50_000, 40_000, 30_000)
        node.deposit(20_000, onchain=True)
        node.deposit(60_000, onchain=True)
        node.send(node.address(), 1_000, vtxos=[paid], key="paid").result()
        node.prepare(node.address(), 1_000, vtxos=[prepared]).wait()
        world.chain.mine()
        node.sync()
        world.chain.auto_mine = False
        node.spend_onchain(outside_address(), 5_000, external_signer=True).wait()
        node.exit([leaving]).wait()
        assert node.audit().ok
        yield node


def lose(table):
    def plant(txn):
        keys = list(table.keys(txn))
        assert keys
        for key in keys:
            table.delete(txn, key)

    return plant


def alter(table, change):
    def plant(txn):
        for key, row in table.items(txn):
            table.put(txn, key, change(row))

    return plant


def stray(index, key="stray", value=""):
    return lambda txn: index.put(txn, key, value)


def forged(row):
    raw = bytearray(row.ancestor.raw)
    raw[raw.rindex(row.ancestor.tx.inputs[-1].witness[0]) + 40] ^= 1
    return replace(row, ancestor=replace(row.ancestor, raw=bytes(raw)))


def richer(coin):
    return replace(coin, vtxo=replace(coin.vtxo, amount=coin.vtxo.amount + 1))


LOST = (
    *(BY_CATEGORY, coins.BY_KEY, actions.HISTORY, actions.OPEN, SCRIPTS_FOR, ancestry.SPENDERS),
    *(onchain.IN_PHASE, onchain.SPEND_OF, fraud.TURNS),
)
STRAY = (coins.UNCONFIRMED, actions.QUEUE, REAPABLE, rotation.PAYOUTS, rotation.RETURNS)
DAMAGE = [
    *((lose(index), "index_mismatch", index.name) for index in LOST),
    *((stray(index), "index_mismatch", index.name) for index in (*STRAY, exits.FEE_COINS)),
    (stray(INCOMING_DUE), "index_mismatch", "incoming_due"),
    (stray(INCOMING_SETTLED), "index_mismatch", "incoming_settled"),
    (lose(runtime.DUE), "index_mismatch", "never fire"),
    (alter(actions.KEYS, lambda key: replace(key, action="none")), "index_mismatch", "key 'paid'"),
    (lambda txn: BALANCE.add(txn, "spendable", 1), "balance_mismatch", "spendable"),
    (alter(actions.ACTIONS, lambda a: replace(a, amount=a.amount + 1)), "history_mismatch", "sums"),
    (lose(OPEN_TRANSFERS), "unowned", "knows nothing"),
    (lose(OPEN_TRANSFERS), "unowned", "reserved by operation"),
    (lose(onchain.SPENDS), "unowned", "utxo"),
    (lose(exits.JOBS), "unowned", "no exit job"),
    (lose(exits.JOBS), "unowned", "exit is named for it"),
    (lose(runtime.TIMERS), "unowned", "nothing will wake it"),
    (lose(fraud.BELOW), "unowned", "fraud watch"),
    (stray(actions.CLAIMS, NOWHERE, "round/gone"), "unowned", "claim"),
    (stray(EVENTUALITIES, "x", Eventuality("x", "round/gone")), "unowned", "eventuality"),
    (lose(ancestry.ANCESTORS), "bad_exit_path", "not stored"),
    (alter(ancestry.ANCESTORS, forged), "bad_exit_path", "signature"),
    (alter(coins.VTXOS, richer), "bad_exit_path", "does not pay"),
    (lambda txn: txn.put(runtime.STATES.prefix + b"round/x", b"\xc1"), "unreadable", "round/x"),
    (stray(runtime.DEAD, "1", DeadLetter(Mail(1, "wallet", b""), "why", 0)), "dead_letter", "why"),
]


@pytest.mark.rule("G2")
@pytest.mark.parametrize(("plant", "code", "words"), DAMAGE, ids=[words for *_, words in DAMAGE])
def test_planted_damage_is_found(busy, plant, code, words):
    with busy.process.store.write() as txn:
        mark = len(txn.undo)
        plant(txn)
        report = audit(txn)
        txn.rollback(mark)
    found = [f"{f.subject} {f.message}" for f in report.unowned + report.problems if f.code == code]
    assert not report.ok
    assert any(words in text for text in found), report


def test_command_writes_nothing_and_exits_1_on_any_finding(world, alice):
    alice.grant(50_000)
    command, data = (
        ("--dir", alice.directory, "--json", "audit"),
        alice.directory / "store/data.mdb",
    )
    before = data.read_bytes()
    assert arknode(*command).status == 0
    assert data.read_bytes() == before
    for index, where in ((actions.QUEUE, "problems"), (actions.CLAIMS, "unowned")):
        with alice.process.store.write() as txn:
            index.put(txn, NOWHERE, "gone")
        result = arknode(*command)
        assert (result.status, len(result.json[where])) == (1, 1)
        with alice.process.store.write() as txn:
            index.delete(txn, NOWHERE)


def test_reader_sees_whole_commits_of_a_node_that_is_paying(world, alice):
    alice.grant(50_000)
    done, reports = threading.Event(), []
    with Reader.of(alice.directory) as reader:

        def watch():
            while not done.is_set() or not reports:
                reports.append(reader.audit())

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            for _ in range(3):
                alice.send(alice.address(), 1_000).result()
        finally:
            done.set()
            thread.join()
    assert {report.unowned + report.problems for report in reports} == {()}
