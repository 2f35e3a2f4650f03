"""Each chain source with the controls that the contract tests need."""

import os
import random
from contextlib import closing, contextmanager

import pytest

from arknode.adapters.bitcoind import BitcoindChain
from arknode.adapters.esplora import EsploraChain
from arknode.adapters.http import HttpTransport
from arknode.devnet.chain import Chain
from arknode.devnet.clock import ManualClock
from arknode.devnet.esplora import Esplora
from arknode.protocol.tx import Tx, TxOut
from arknode.sim.transport import SimTransport
from tests.devnet.coins import MINE, output, spend
from tests.interop.stack.bitcoind import running_bitcoind


class DevnetWorld:
    def __init__(self, chain, dialect):
        self.chain, self.dialect = chain, dialect
        self.transport = SimTransport(Esplora(chain, dialect))

    def source(self):
        return EsploraChain(self.transport)

    def pay(self, script, sats):
        return self.chain.fund(script, sats), TxOut(sats, script)

    def mine(self, blocks=1):
        return [block.hash for block in self.chain.mine(blocks)]

    def replace_tip(self, depth=1, rival=None):
        """The old blocks' transactions go back to the mempool, unless `rival` displaces them."""
        self.chain.reorg(depth, remine=False)
        if rival:
            self.chain.mine_block([rival])


class CoreWorld:
    dialect = "core"

    def __init__(self, bitcoind, transport):
        self.core = bitcoind
        self.transport = transport
        (block,) = bitcoind.mine(1, MINE)
        bitcoind.mine(100)
        self._coin = output(Tx.from_hex(bitcoind.call("getblock", block, 2)["tx"][0]["hex"]))

    def source(self):
        return BitcoindChain(self.transport, cookie=self.core.cookie)

    def pay(self, script, sats):
        tx = spend(self._coin, extra=[TxOut(sats, script)])
        self.core.call("sendrawtransaction", tx.hex())
        self._coin = output(tx)
        return output(tx, 1)

    def mine(self, blocks=1):
        return self.core.mine(blocks)

    def replace_tip(self, depth=1, rival=None):
        first = self.core.call("getblockhash", self.core.call("getblockcount") - depth + 1)
        self.core.call("invalidateblock", first)
        for txs in [[]] * (depth + 1) + ([[rival.hex()]] if rival else []):
            self.core.call("generateblock", "raw(52)", txs)


def bitcoind_binary():
    if not (binary := os.environ.get("ARKNODE_BITCOIND")):
        pytest.skip("set ARKNODE_BITCOIND to a bitcoind binary (Core 29 or later)")
    return binary


@contextmanager
def core_world(folder):
    with running_bitcoind(bitcoind_binary(), folder) as core, HttpTransport(core.url) as transport:
        yield CoreWorld(core, transport)


@contextmanager
def devnet_world(dialect="electrs"):
    with closing(Chain(ManualClock(), random.Random(1), auto_mine=False)) as chain:
        yield DevnetWorld(chain, dialect)
