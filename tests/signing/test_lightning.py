"""Swaps, with the keys elsewhere or nowhere."""

import pytest

from arknode import WatchOnly
from tests.actors.lightning.scenes import use


def test_a_swap_is_received_unattended_and_paid_within_the_caps(world, cold, hot):
    use(world, hot)
    world.lightning.pay(hot.lightning.invoice(20_000).invoice)
    world.run(30)
    received = hot.balance().spendable
    assert received > 19_000 and cold.home.ledger.usage().paid == 0
    assert hot.pay(world.lightning.invoice(5_000)).result().preimage
    assert cold.home.ledger.usage().paid == received - hot.balance().total


def test_a_watch_only_wallet_gives_no_invoice_that_it_could_not_claim(world, cold):
    watcher = use(world, world.wallet("watcher", watch=cold.descriptor))
    watcher.grant(50_000)
    with pytest.raises(WatchOnly):
        watcher.lightning.invoice(20_000)
    with pytest.raises(WatchOnly):
        watcher.pay(world.lightning.invoice(5_000))
