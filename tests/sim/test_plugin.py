"""The fixtures, as a host program's tests get them: by being installed."""


def test_a_simulated_wallet_survives_being_killed(ark_world):
    shop, buyer = ark_world.wallet("shop"), ark_world.wallet("buyer")
    buyer.grant(50_000)
    payment = buyer.send(shop.receive("order-1"), 21_000)
    buyer.process.restart()
    payment.result()
    ark_world.settle()
    assert shop.balance().spendable == 21_000


def test_real_nodes_pay_each_other_on_a_live_devnet(ark_node):
    shop, buyer = ark_node(), ark_node(50_000)
    buyer.send(shop.receive("order-1"), 21_000).result(30)
    event = next(shop.events(follow=True, timeout=30))
    assert (event.kind, event.amount, event.label) == ("received", 21_000, "order-1")
