"""Bugs that the simulator found in how invoices expire."""

import pytest

from arknode.actors.invoices.registry import PATIENCE
from arknode.actors.policy import Policy
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network


@pytest.fixture
def shop(world):
    """Its routine looks at the chain are too rare to help."""
    return world.wallet("shop", policy=Policy(chain_poll_seconds=600))


@pytest.mark.parametrize("paid", [False, True])
def test_blocks_that_come_during_the_last_look_do_not_hold_it_up(world, shop, paid):
    world.chain.auto_mine = False
    invoice = shop.invoices.create(5_000, expires=100)
    world.run(invoice.expires_at - world.now)
    world.chain.mine()
    world.run(1.5)  # The scanner has been asked to read that block, and has.
    assert shop.invoices.get(invoice.id).status == "open"
    if paid:
        world.chain.fund(onchain_script(invoice.onchain_address, Network.REGTEST), 5_000)
    world.chain.mine()
    world.run(5)
    assert shop.invoices.get(invoice.id).status in (("paid", "paid_late") if paid else ("expired",))


def test_a_sync_after_an_outage_expires_what_is_overdue(world, shop):
    invoice = shop.invoices.create(5_000, expires=10)
    world.operator.stop()
    world.run(80)
    world.operator.start()
    assert not shop.sync().problems
    assert shop.invoices.get(invoice.id).status == "expired"


def test_syncs_during_an_outage_do_not_shorten_the_wait_for_the_servers(world, shop):
    invoice = shop.invoices.create(5_000, expires=10)
    world.operator.stop()
    world.run(30)
    for _ in range(PATIENCE):
        assert shop.sync().problems
    assert shop.invoices.get(invoice.id).status == "open"
