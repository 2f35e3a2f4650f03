"""The original of a backup may have rotated, and given out addresses that nobody has paid yet."""

import pytest

from arknode.messages.restore import RESTORER, Restore
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.protocol.network import Network
from arknode.protocol.tx import TxOut
from arknode.storage.balance import SCAN
from tests.books import assert_at_rest
from tests.node.test_backup import backed_up, restored


def retire_old_key(world, node):
    for _ in range(12):
        world.chain.mine(6)
        node.sync()


def pay(world, address):
    world.operator.grant([TxOut(10_000, ArkAddress.decode(address).script)])


@pytest.mark.parametrize("rotations", [1, 2])
def test_a_later_key_is_watched_and_opens_at_its_first_coin(world, alice, bob, rotations):
    backed_up(world, alice, spare_addresses=2)
    alice.rotate()
    if rotations == 2:
        retire_old_key(world, alice)
        alice.rotate()
    given = alice.receive()
    copy = restored(world, alice)
    assert len(copy.key_epochs()) == 1

    pay(world, given)
    world.run(5)
    assert (copy.balance().total, len(copy.key_epochs())) == (10_000, 1 + rotations)
    assert copy.receive() != given
    copy.send(bob.address(), 1_000).result()
    assert copy.audit().ok
    assert_at_rest(copy)


def test_so_it_does_at_its_first_deposit(world, alice):
    backed_up(world, alice, spare_addresses=0)
    alice.rotate()
    given = alice.address(boarding=True)
    copy = restored(world, alice)
    world.chain.auto_mine = False
    world.chain.fund(onchain_script(given, Network.REGTEST), 10_000)
    copy.sync()
    assert (copy.balance().total, len(copy.key_epochs())) == (10_000, 2)
    assert copy.audit().ok


def test_a_copy_that_rotates_too_gives_out_other_addresses(world, alice):
    backed_up(world, alice, spare_addresses=2)
    alice.rotate()
    given = alice.receive()
    copy = restored(world, alice)
    copy.restore(1)
    copy.rotate()
    assert copy.receive() != given
    assert copy.addresses(kind="ark")[-4].index == 3  # The second scan set no more aside.


def test_a_scan_goes_on_when_a_key_opens_under_it(world, alice):
    backed_up(world, alice, spare_addresses=0)
    alice.rotate()
    script = alice.script(onchain=True)
    copy = restored(world, alice)
    world.chain.fund(script, 10_000)
    copy.process.poll_chain()
    copy.process.ask(RESTORER, Restore(1))
    world.run(60)
    assert len(copy.key_epochs()) == 2
    with copy.process.store.read() as view:
        assert not SCAN.has(view, "")
