"""An example in a process of its own, which is killed at moments that a seed picks."""

import contextlib
import signal
import subprocess
import sys
import threading

import examples
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from tests.node.cli.shell import environment


def command(name, *args):
    return [sys.executable, f"{next(iter(examples.__path__))}/{name}.py", *map(str, args)]


@contextlib.contextmanager
def started(name, *args):
    """Gives the process, once it has printed its first line, and that line."""
    options = {"stdout": subprocess.PIPE, "text": True, "env": environment()}
    with subprocess.Popen(command(name, *args), **options) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@contextlib.contextmanager
def killed_within(seconds, process, rng):
    """The block runs on, or ends, while the kill comes."""
    timer = threading.Timer(rng.uniform(0, seconds), process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.join()
    assert process.wait() == -signal.SIGKILL


def pay_on_chain(devnet, address, sats):
    devnet.call(lambda net: net.chain.fund(onchain_script(address, Network.REGTEST), sats))
