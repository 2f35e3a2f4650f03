"""Invoices that a real node makes on the server's event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anyio.to_thread
import pytest

from arknode.messages.errors import Refused
from arknode.messages.invoices import INVOICES, CreateInvoice
from arknode.server import asking, invoices
from tests.node.server.serving import code_of, serving

URL = "/v1/invoices"


def test_each_is_stored_before_it_is_answered_and_takes_no_thread(ark_node, monkeypatch):
    def make(number):
        order = {"amount": 1_000 + number, "label": "é", "expires": "1h", "metadata": {"n": number}}
        made = http.post(URL, json=order, headers={"idempotency-key": f"k{number}"}).json()
        assert node.invoices.get(key=f"k{number}").as_json() == made
        return made["address"]

    node = ark_node()
    monkeypatch.delattr(anyio.to_thread, "run_sync")
    with serving(node) as served, ThreadPoolExecutor(8) as pool:
        http = served.http("receive")
        assert len(set(pool.map(make, [*range(24), *range(24)]))) == 24
        for order, refusal in (
            ({"amount": 5, "key": "k1"}, (409, "key_conflict")),
            ({"amount": 0}, (400, "invalid_amount")),
            ({"amount": 5, "onchain": True}, (400, "invalid_amount")),
            ({"amount": 5, "expires": "soon"}, (400, "invalid_input")),
        ):
            assert code_of(http.post(URL, json=order)) == refusal
        for field in (b'"label": "\\ud800"', b'"metadata": {"a": "\\ud800"}'):
            body, kind = b'{"amount": 5, %s}' % field, {"content-type": "application/json"}
            assert code_of(http.post(URL, content=body, headers=kind)) == (400, "invalid_input")
        assert served.http("read").post(URL, json={"amount": 5}).status_code == 403
    assert len(node.invoices.list()) == 24


def test_one_that_must_wait_for_a_scan_or_a_solver_gets_a_thread(ark_node, monkeypatch):
    async def still_scanning(*_):
        raise Refused("no address is known to be fresh yet", "scan_incomplete")

    node = ark_node()
    monkeypatch.setattr(invoices, "ask", still_scanning)
    with serving(node) as served:
        client = served.client("receive")
        assert [client.invoices.create(5_000)] == node.invoices.list()
        monkeypatch.undo()
        with pytest.raises(Refused, match="solver"):
            client.invoices.create(5_000, lightning=True)


def test_a_caller_that_has_gone_harms_neither_the_node_nor_the_next(ark_node):
    async def abandon():
        left = asyncio.ensure_future(ask())
        for _ in range(2):
            await asyncio.sleep(0)
        left.cancel()

    async def then_ask():
        await abandon()
        return await ask()

    def ask():
        return asking.ask(node._link.dispatcher, INVOICES, CreateInvoice(5_000))

    node = ark_node()
    with node._link.store.write():  # No commit can come until that loop has closed.
        asyncio.run(abandon())
    assert asyncio.run(then_ask()).id == node.invoices.list()[0].id
    assert len(node.invoices.list()) == 3
