"""The request with which other actors have a transaction made."""

import pytest

from arknode.actors.books import ledger
from arknode.actors.runtime.actor import DurableActor
from arknode.engine.wiring import Extensions
from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.onchain import ONCHAIN, Order, Transact, Transacted
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from tests.actors.onchain.scenes import fund, mine
from tests.books import assert_at_rest, outside_address, paid_onchain


class Payer(DurableActor):
    kind = "payer"

    def __init__(self):
        super().__init__()
        self.heard = []

    def receive(self, turn, message):
        if isinstance(message, Transacted):
            self.heard.append(message.problem and message.problem.code)
            return None
        for id, paid in zip(message.batched, message.order.payments, strict=True):
            ledger.record(turn, Action(id, Kind.PAYOUT, 0, self.kind, amount=-paid.amount))
        return turn.call(ONCHAIN, message)


@pytest.mark.rule("G1", "G12")
@pytest.mark.parametrize("second", [20_000, 90_000])
def test_payouts_share_one_transaction_and_its_fate(world, second):
    payer = Payer()
    node = world.wallet("payer", extensions=Extensions([payer]))
    coins = fund(node, 40_000, 30_000, 5_000)
    payments = tuple(
        Payment(address, onchain_script(address, Network.REGTEST), amount)
        for address, amount in [(outside_address(1), 10_000), (outside_address(2), second)]
    )
    order = Order(payments, tuple(coins[:2]))
    node.process.ask("payer", Transact(Action("tx", Kind.PAYOUT, 0), order, ("a", "b"), "payer"))
    assert node.balance().pending == 70_000
    node.sync()
    mine(node, 6)
    carrier, *batched = (node.operation(id).movement for id in ("tx", "a", "b"))
    if second == 90_000:
        assert {movement.status for movement in (carrier, *batched)} == {"failed"}
        assert (payer.heard, node.balance().onchain) == (["insufficient_funds"], 75_000)
    else:
        assert (carrier.amount, carrier.inputs) == (-carrier.fee, order.coins)
        assert {(each.status, each.txid) for each in batched} == {("successful", carrier.txid)}
        assert (payer.heard, paid_onchain(world, outside_address(2))) == ([None], 20_000)
    assert_at_rest(node)
