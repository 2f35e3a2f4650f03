"""Steps that the scenarios share. No network here mines by itself."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.books import outside_address
from tests.interop.stack.process import wait_until

PATIENCE = 180

on_each_dialect = pytest.mark.parametrize(
    "network", ["devnet", "mempool_devnet", "arkd"], indirect=True
)


def fresh_address():
    return outside_address(int.from_bytes(os.urandom(20), "big"))


def confirm(network, node, operation):
    """Mine whenever the operation waits, until it succeeds."""

    def ended():
        movement = operation.movement
        if movement.waiting_for or (movement.txid and network.has_transaction(movement.txid)):
            network.mine()
            node.sync()
        return operation.status != "pending"

    try:
        wait_until(ended, f"{operation} to end", PATIENCE)
    except TimeoutError as error:
        raise TimeoutError(f"{error}: {operation.movement}") from None
    return operation.result()


def deposit(network, node, sats):
    network.fund(node.address(boarding=True), sats)
    network.mine()


def board(network, node, sats):
    deposit(network, node, sats)
    return confirm(network, node, node.board())


def wait_for_spendable(node, sats):
    """An indexer lags behind its operator."""

    def arrived():
        node.sync()
        return node.balance().spendable == sats

    wait_until(arrived, f"{sats} sat to be spendable", 30)


def die_before(call, node, method, **arguments):
    """Close the node, and have another process start an operation and be killed during it."""
    node.close()
    script = Path(__file__).with_name("doomed.py")
    command = [sys.executable, "-P", script, node.directory, call, method, json.dumps(arguments)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert child.returncode == -signal.SIGKILL, child.stderr


def mine_until(network, nodes, done, what):
    def reached():
        network.mine()
        for node in nodes:
            node.sync()
        return done()

    wait_until(reached, what, 120)
