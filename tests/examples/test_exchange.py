import contextlib
import csv
import random
import subprocess
from collections import Counter

import pytest

from arknode import Node, NotRunning, Reader
from examples.exchange import CUSTOMER, Exchange
from tests.actors.vtxo.test_deadline import cut
from tests.books import DAY, outside_address
from tests.examples.killing import command, killed_within, pay_on_chain, started
from tests.node.cli.shell import paid_to, until

KILLS = 3
NAMES = ("ann", "bo", "cy")


def test_customers_and_wallet_agree_however_it_is_killed(tmp_path, ark_devnet, ark_node):
    rng, wallet, outsider = random.Random(16), tmp_path / "exchange", ark_node(900_000)
    with Node.create(wallet, operator=ark_devnet.url, esplora=ark_devnet.esplora_url) as node:
        addresses = {name: node.receive(CUSTOMER + name) for name in NAMES}
        boarding = node.receive(CUSTOMER + "cy", boarding=True)
    books, expected, withdrawn = Exchange(wallet), Counter[str](), {}

    def deposit(name):
        outsider.pay(addresses[name], sats := rng.randint(30_000, 60_000)).result(60)
        expected[name] += sats

    def withdraw(name, to, sats):
        for _ in range(2):
            books.withdraw(f"w-{len(withdrawn)}", name, to, sats)
        withdrawn[to] = sats
        expected[name] -= sats

    def is_done():
        ark_devnet.call(lambda devnet: devnet.chain.mine())
        with contextlib.suppress(NotRunning), Node.connect(wallet) as node:
            owed = books.db.execute("SELECT * FROM withdrawals WHERE state = 'owed'").fetchall()
            return not (node.sync().pending or owed) and books.balances() == expected

    for name in NAMES:
        deposit(name)
    with started("exchange", wallet, "run"):
        until(is_done)
    with pytest.raises(ValueError, match="cannot withdraw"):
        books.withdraw("greedy", "ann", outsider.address(), expected["ann"] + 1)
    books.withdraw("mistyped", "ann", "nowhere", 1_000)
    pay_on_chain(ark_devnet, boarding, 70_000)
    expected["cy"] += 70_000
    withdraw("bo", outside_address(), 5_000)

    for _ in range(KILLS):
        for name in NAMES:
            withdraw(name, outsider.receive(name), rng.randint(1_000, 4_000))
        with started("exchange", wallet, "run") as (process, _), killed_within(0.6, process, rng):
            deposit(rng.choice(NAMES))

    with started("exchange", wallet, "run"):
        until(is_done)
        with Reader.of(wallet) as reader:
            ark_devnet.call(lambda devnet: devnet.advance(DAY))
            until(lambda: is_done() and closing(wallet) == reader.balance().total)
        shown = subprocess.check_output(command("exchange", wallet, "balances"), text=True)

    assert shown.splitlines() == [f"{name} {expected[name]}" for name in NAMES]
    outsider.sync()
    came = [(it.address, it.amount) for it in outsider.history(kind="receive") if it.label]
    came.append((outside_address(), paid_to(ark_devnet, outside_address())))
    assert sorted(came) == sorted(withdrawn.items())
    with Reader.of(wallet) as reader:
        assert reader.balance().total == expected.total() - reader.books.statement().fees
        assert reader.audit().ok
    books.db.close()


def test_a_withdrawal_is_returned_only_if_it_surely_was_not_paid(world, alice, bob):
    alice.grant(50_000, 50_000)
    to, books = bob.address(), Exchange(alice.directory)
    with books.db:
        books.enter("deposit", "ann", 30_000)
    for id in ("cancelled", "unknown"):
        books.withdraw(id, "ann", to, 10_000)
    alice.cancel(alice.prepare(to, 10_000, key="withdrawal cancelled"))
    cut(alice, "/tx/submit")
    alice.pay(to, 10_000, key="withdrawal unknown")
    alice.backup(world.directory / "copy", spare_addresses=0)
    alice.process.intercept = None
    alice.process.kill()
    copy = world.wallet("copy")
    assert world.run_until(lambda: not copy.pending())

    for id in ("cancelled", "unknown"):
        books.pay_out(copy, id, "ann", to, 10_000)

    states = dict(books.db.execute("SELECT id, state FROM withdrawals"))
    assert states == {"cancelled": "failed", "unknown": "unknown"}
    assert books.balances() == {"ann": 20_000}
    books.db.close()


def closing(wallet):
    """The last balance of the newest daily statement."""
    newest = max(wallet.glob("statements/*.csv"))
    return int(list(csv.DictReader(newest.read_text("utf-8").splitlines()))[-1]["balance"])
