import contextlib
import random

import httpx

from arknode import Node, Reader
from tests.examples.killing import killed_within, pay_on_chain, started
from tests.node.cli.shell import until

KILLS, ORDERS_EACH = 3, 3


@contextlib.contextmanager
def shop_in(wallet):
    with (
        started("shop", wallet, "--port", 0) as (process, url),
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        assert client.get("/orders/unknown").status_code == 404
        yield process, client


def test_customers_and_wallet_agree_however_it_is_killed(tmp_path, ark_devnet, ark_node):
    rng, wallet, customer = random.Random(16), tmp_path / "shop", ark_node(500_000)
    Node.create(wallet, operator=ark_devnet.url, esplora=ark_devnet.esplora_url).close()
    prices = {f"order-{n}": rng.randint(1_000, 9_000) for n in range(KILLS * ORDERS_EACH)}
    returned = {id: {"to": customer.receive(id)} for id in list(prices)[::2]}
    todo = list(prices)

    def buy(web, id):
        """As a customer would: from the start again, whenever the shop gave no answer."""
        order = web.put(f"/orders/{id}", json={"price": prices[id]}).json()
        customer.pay(order["uri"], key=id).result(60)
        if id in returned:
            until(lambda: web.get(f"/orders/{id}").json()["paid"])
            assert web.post(f"/orders/{id}/refund", json=returned[id]).status_code == 200

    for _ in range(KILLS):
        with shop_in(wallet) as (process, web), contextlib.suppress(httpx.TransportError):
            for id in todo[: rng.randrange(ORDERS_EACH)]:
                buy(web, id)
                todo.remove(id)
            with killed_within(0.3, process, rng):
                for id in todo[:ORDERS_EACH]:
                    buy(web, id)

    with shop_in(wallet) as (process, web):
        chain = web.put("/orders/chain", json={"price": 20_000}).json()
        assert web.post("/orders/chain/refund", json={"to": customer.address()}).status_code == 409
        assert web.post("/orders/chain/refund", json={"to": "nowhere"}).status_code == 422
        pay_on_chain(ark_devnet, chain["onchain_address"], 20_000)
        for id in prices:
            buy(web, id)
        with Node.connect(wallet) as node:
            until(lambda: not node.sync().pending and node.invoices.get(key="chain").paid)
        paths = [f"/orders/{id}" for id in (*prices, "chain")]
        until(lambda: all(web.get(path).json()["shipped"] for path in paths))
        orders = [web.get(path).json() for path in paths]
        assert web.get("/health").status_code == 200
        process.terminate()
        process.wait()

    customer.sync()
    back = sorted((it.label, it.amount) for it in customer.history(kind="receive") if it.label)
    assert back == sorted((id, prices[id]) for id in returned)
    assert back == sorted((it["key"], it["refunded"]) for it in orders if it["refunded"])
    assert [it["paid"] for it in orders] == [*prices.values(), 20_000]
    with Reader.of(wallet) as shop:
        kept = sum(it["paid"] - it["refunded"] for it in orders)
        assert shop.balance().total == kept == 520_000 - customer.balance().total
        assert len(shop.invoices.list()) == len(orders) and shop.audit().ok
