import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from arknode import Node
from arknode.protocol.address import ArkAddress
from arknode.protocol.tx import TxOut
from tests.books import assert_at_rest

SENDS, WORKERS, WAIT = 50, 4, 120
WORKER = """
import sys
from arknode import Node

directory, to, *keys = sys.argv[1:]
with Node.connect(directory) as node:
    for payment in [node.send(to, 1_000, key=key) for key in keys]:
        payment.result(120)
"""


def from_threads(node, to, keys):
    with ThreadPoolExecutor(len(keys)) as pool:
        list(pool.map(lambda key: node.send(to, 1_000, key=key).result(WAIT), keys))


def from_asyncio(node, to, keys):
    async def pay(key):
        return await node.send(to, 1_000, key=key)

    async def pay_all():
        await asyncio.wait_for(asyncio.gather(*map(pay, keys)), WAIT)

    asyncio.run(pay_all())


def from_processes(node, to, keys):
    command = [sys.executable, "-c", WORKER, str(node.directory), to]
    workers = [subprocess.Popen([*command, *keys[n::WORKERS]]) for n in range(WORKERS)]
    try:
        assert [worker.wait(WAIT) for worker in workers] == [0] * WORKERS
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.rule("V10", "W7", "O5")
@pytest.mark.parametrize("pay_all", [from_threads, from_asyncio, from_processes])
def test_50_sends_at_once_from_one_coin_all_pay_once(server, tmp_path, pay_all):
    def wallet(name):
        return Node.create(tmp_path / name, operator=server.url, esplora=server.esplora_url)

    with wallet("payer") as payer, wallet("payee") as payee:
        coin = TxOut(100_000, ArkAddress.decode(payer.address()).script)
        server.call(lambda devnet: devnet.operator.grant([coin]))
        payer.sync(WAIT)
        keys = [f"order-{number}" for number in range(SENDS)]
        pay_all(payer, payee.address(), keys + keys[:10])  # Some callers race their own retries.

        sent = payer.history(kind="send", status="successful")
        assert len({coin for payment in sent for coin in payment.inputs}) == len(sent) == SENDS
        assert payee.sync(WAIT).problems == ()
        assert payer.balance().spendable == payee.balance().spendable == 50_000
        assert [event.kind for event in payee.events()] == ["received"] * SENDS
        assert_at_rest(payer)
