"""Bitcoin Core's own mempool judges every replacement and child that a bump broadcasts."""

import pytest

from arknode.protocol.tx import Tx
from tests.actors.exit.scenes import finish, strand, strangers_payment
from tests.actors.onchain.scenes import PAYEE, fund
from tests.books import outside_address
from tests.interop.stack.bitcoind import RpcError
from tests.interop.test_exit_relay import bitcoind, follow  # noqa: F401

pytestmark = pytest.mark.interop


@pytest.fixture
def relay(world, bitcoind):  # noqa: F811
    """Hands Core what the development chain's mempool holds, and gives the rate that it sees."""
    world.chain.auto_mine = False

    def relay():
        follow(bitcoind, world.chain)
        txs = [record.tx for record in world.chain.mempool()]
        for tx in txs:
            bitcoind.call("sendrawtransaction", tx.serialize().hex())
        held = bitcoind.call("getrawmempool", True)
        assert set(held) == {tx.txid for tx in txs}
        last = held[txs[-1].txid]
        return round(float(last["fees"]["ancestor"]) * 1e8) / last["ancestorsize"]

    return relay


def test_core_takes_each_replacement_and_never_the_old_one_back(alice, relay, bitcoind):  # noqa: F811
    fund(alice, 42_000, 30_000)
    first = alice.spend_onchain(PAYEE, 40_000, fee_rate=1).wait()
    assert relay() == 1
    for named, paid in [(None, 2), (2.1, 3), (40, 40)]:  # The least step, then a second coin.
        alice.bump(first.id, fee_rate=named)
        assert relay() == paid
    with pytest.raises(RpcError, match="insufficient fee"):
        bitcoind.call("sendrawtransaction", Tx.parse(first.raw_tx).serialize().hex())


def test_core_takes_the_replacement_of_a_chain_s_last_link(alice, relay):
    fund(alice, 100_000)
    first = alice.spend_onchain(PAYEE, 40_000, fee_rate=1).wait()
    alice.spend_onchain(outside_address(2), 10_000, fee_rate=1).wait()
    relay()
    alice.bump(first.id, fee_rate=6)
    assert relay() == 6


@pytest.mark.parametrize("version", [2, 3])
def test_core_takes_the_children_of_a_stranger_s_payment(world, alice, relay, version):
    strand(world, alice, 100_000, fee_coins=[])
    strangers_payment(world, alice.address(onchain=True), version)
    world.chain.fee_rate = 5
    exit = alice.exit(all=True)
    world.run(1)
    assert relay() == 5
    alice.bump(alice.history(kind="deposit")[0].id, fee_rate=9)
    assert relay() == 9
    finish(world, alice)
    assert exit.status == "successful"
