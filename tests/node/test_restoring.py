import pytest

from arknode import Node
from arknode.devnet.server import serve_in_background
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from tests.books import DAY, assert_at_rest
from tests.scenes import restored


def test_node_made_from_words_scans_before_it_gives_a_fresh_address(tmp_path):
    with serve_in_background() as server:
        urls = {"operator": server.url, "esplora": server.esplora_url}
        with Node.create(tmp_path / "lost", **urls) as lost:
            words, used = lost.mnemonic(), lost.receive()
        coin = TxOut(9_000, ArkAddress.decode(used).script)
        server.call(lambda devnet: devnet.operator.grant([coin]))

        with Node.create(tmp_path / "found", mnemonic=words, automatic=False, **urls) as found:
            assert found.receive() != used
            with Node.connect(found.directory) as other:
                steps = []
                assert other.restore(5, progress=steps.append, timeout=60) == steps[-1]
                assert (steps[-1].complete, other.balance().spendable) == (True, 9_000)


def test_wallet_that_rotated_its_keys_comes_back_on_the_last_ones(world, alice, bob):
    alice.grant(10_000)
    for _ in range(2):
        alice.rotate()
        for _ in range(12):
            world.chain.mine(6)
            alice.sync()
    address = alice.address()
    again = restored(world, alice)
    assert (again.address(), again.balance().spendable) == (address, 10_000)
    again.send(bob.address(), 1_000).result()
    assert again.audit().ok
    assert_at_rest(again)


@pytest.mark.parametrize("swept", [False, True])
def test_coin_that_the_lost_wallet_put_on_chain_is_never_spendable(world, alice, swept):
    alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    leaving = alice.exit(all=True)
    world.run(600)
    if swept:
        world.advance(2 * DAY)
        leaving.result()
    total = alice.balance().total
    again = restored(world, alice)
    assert (again.balance().spendable, again.balance().exiting) == (0, 0 if swept else 50_000)
    assert again.balance().total == total
    world.advance(2 * DAY)
    again.sync()
    world.run(600)
    assert again.balance().onchain == again.balance().total > 60_000
    assert again.audit().ok
    assert_at_rest(again)
