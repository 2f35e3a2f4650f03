import contextlib
import signal
import sqlite3
import subprocess
import sys

import httpx

import examples
from arknode import Node, Reader
from arknode.devnet.server import serve_in_background
from tests.node.cli.shell import arknode, environment, until

SHOP = f"{next(iter(examples.__path__))}/shop.py"


@contextlib.contextmanager
def shop_in(wallet):
    command = [sys.executable, SHOP, str(wallet), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as process:
        try:
            url = process.stdout.readline().strip()
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.kill()


def test_refunds_are_paid_exactly_once_across_a_kill(tmp_path):
    wallet = tmp_path / "shop"
    with serve_in_background() as devnet, contextlib.ExitStack() as stack:
        servers = {"operator": devnet.url, "esplora": devnet.esplora_url}
        Node.create(wallet, **servers).close()
        customer = stack.enter_context(Node.create(tmp_path / "customer", **servers))
        back = {"to": customer.address()}
        arknode("devnet", "fund", customer.address(boarding=True), 100_000, "--url", devnet.url)
        customer.board().result(60)

        with shop_in(wallet) as (process, web):
            orders = [web.post("/orders", json={"price": n}).json() for n in (5_000, 7_000, 9_000)]
            paths = [f"/orders/{order['id']}" for order in orders]
            assert web.post(f"{paths[0]}/refund", json=back).status_code == 409
            customer.send([(order["address"], order["price"]) for order in orders]).result(60)
            until(lambda: all(web.get(path).json()["paid"] for path in paths))
            assert web.post(f"{paths[0]}/refund", json={"to": "nowhere"}).status_code == 422
            devnet.call(lambda network: network.operator.stop())
            assert web.post(f"{paths[0]}/refund", json=back).json()["refund"] == "owed"
            process.kill()
            assert process.wait() == -signal.SIGKILL
        devnet.call(lambda network: network.operator.start())

        # As a kill leaves it between the shop's own write and its call of the node.
        with contextlib.closing(sqlite3.connect(wallet / "shop.sqlite")) as db, db:
            owed = "refund = 'owed', refund_to = ?, refund_amount = paid"
            db.execute(f"UPDATE orders SET {owed} WHERE id = ?", (back["to"], orders[1]["id"]))

        with shop_in(wallet) as (process, web):
            assert web.post(f"{paths[0]}/refund", json=back).status_code == 200
            until(lambda: all(web.get(path).json()["refund"] == "sent" for path in paths[:2]))
            assert web.post(f"{paths[1]}/refund", json=back).json()["refund"] == "sent"
            assert [web.get(path).json()["paid"] for path in paths] == [5_000, 7_000, 9_000]
            assert web.get("/health").status_code == 200
            process.terminate()
            process.wait()

        customer.sync()
        assert customer.balance().total == 91_000
        with Reader.of(wallet) as shop:
            assert sorted(paid.amount for paid in shop.history(kind="send")) == [-7_000, -5_000]
            assert shop.audit().ok
