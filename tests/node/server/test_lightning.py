"""Lightning through the HTTP API, and under a token's limits."""

import json

import pytest

from arknode import Forbidden, InvalidInput, OverLimit
from tests.actors.lightning.scenes import AMOUNT, ARRIVES, ASKED, FEE, FUNDS, stuck, url_of, use
from tests.node.server.serving import serving
from tests.node.server.test_tokens import spender, spent


def test_a_remote_caller_names_a_solver_and_is_paid(world, alice, tmp_path):
    card = tmp_path / "card.json"
    card.write_text(json.dumps(world.devnet.site.solver("devnet").card(url_of(world))))
    with serving(alice) as served:
        admin, shop, http = served.client("admin"), served.client("receive"), served.http("admin")
        for place in (str(card), url_of(world)):
            refused = http.post("/v1/lightning/solvers", json={"card": place})
            assert refused.status_code == 400 and "not a path or a URL" in refused.text
        with pytest.raises(InvalidInput, match="not a path or a URL"):
            admin.lightning.use(url_of(world))
        assert not alice.lightning.solvers()
        solver = admin.lightning.use(card)
        assert [solver] == shop.lightning.solvers() == alice.lightning.solvers()
        swap = shop.lightning.invoice(ASKED, key="order")
        assert (
            swap == shop.lightning.invoice(ASKED, key="order") == shop.lightning.swap(key="order")
        )
        world.lightning.pay(swap.invoice)
        assert shop.lightning.wait(swap.invoice, 60).status == "received"
        assert shop.lightning.swaps() == alice.lightning.swaps()
        assert shop.balance().spendable == ARRIVES
        invoice = shop.invoices.create(ASKED, lightning=False)
        assert "lightning=" in shop.invoices.renew_lightning(invoice.id).uri.lower()
        assert admin.lightning.drop(solver.name) == solver and not alice.lightning.solvers()


def test_caps_count_a_payment_with_its_fee(world, alice):
    use(world, alice).grant(FUNDS)
    invoice, cost = world.lightning.invoice(AMOUNT), AMOUNT + FEE
    with pytest.raises(OverLimit, match=f"takes {cost} sat"):
        spender(alice, "small", max_payment=cost - 1).pay(invoice)
    assert alice.balance().spendable == FUNDS and not alice.lightning.swaps()
    shop = spender(alice, max_payment=cost, max_day=2 * cost - 1)
    paid = shop.pay(invoice, key="tea").result(60)
    assert (paid.token, spent(alice)) == ("shop", cost)
    assert shop.pay(invoice, key="tea").id == paid.id
    with pytest.raises(OverLimit):
        shop.pay(world.lightning.invoice(AMOUNT))
    assert alice.balance().spendable == FUNDS - cost


def test_a_payment_that_is_locked_counts_against_the_day(world, alice):
    use(world, alice).grant(FUNDS)
    shop = spender(alice, max_day=2 * AMOUNT)
    stuck(world, shop)
    world.solver.faults.silent = False
    with pytest.raises(OverLimit):
        shop.pay(world.lightning.invoice(AMOUNT))


def test_a_list_of_destinations_bars_lightning(world, alice, bob):
    use(world, alice).grant(FUNDS)
    shop, invoice = spender(alice, destinations=[bob.address()]), world.lightning.invoice(AMOUNT)
    with pytest.raises(Forbidden, match="may not pay"):
        shop.pay(invoice)
    assert alice.balance().spendable == FUNDS and not alice.lightning.swaps()
