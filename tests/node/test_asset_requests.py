"""A request for an asset is never paid in sats, whichever way the wallet is asked to pay it."""

import pytest

from arknode import InvalidInput
from tests.books import outside_address

WAYS = {
    "send": lambda node, uri, deposit: node.send(uri),
    "send_in_round": lambda node, uri, deposit: node.send(uri, in_round=True),
    "send_to_several": lambda node, uri, deposit: node.send([(uri, 1_000_000)]),
    "prepare": lambda node, uri, deposit: node.prepare(uri),
    "leave": lambda node, uri, deposit: node.leave(uri, all=True),
    "offboard": lambda node, uri, deposit: node.offboard(uri, all=True),
    "send_onchain": lambda node, uri, deposit: node.send_onchain(uri),
    "spend_onchain": lambda node, uri, deposit: node.spend_onchain(uri),
    "queue_payment": lambda node, uri, deposit: node.queue_payment(uri),
    "return_deposit": lambda node, uri, deposit: node.return_deposit(deposit, uri),
    "sweep": lambda node, uri, deposit: node.sweep(uri),
    "exit": lambda node, uri, deposit: node.exit(all=True, to=uri),
}


def test_no_way_of_paying_takes_an_assets_units_for_bitcoin(alice, bob):
    alice.grant(2_000_000)
    alice.deposit(2_000_000, onchain=True)
    deposit, before = alice.deposit(2_000_000), alice.balance()
    uri = f"bitcoin:{outside_address()}?ark={bob.address()}&assetid={'ab' * 34}&amount=0.01"
    for name, pay in WAYS.items():
        with pytest.raises(InvalidInput, match="asks for an asset, not for bitcoin") as caught:
            pay(alice, uri, deposit)
        assert (name, caught.value.code) == (name, "asset_request")
    assert (alice.balance(), alice.pending()) == (before, [])
