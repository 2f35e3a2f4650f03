"""The delegate on real sockets."""

import time

import httpx
import pytest

from arknode import InvalidInput
from arknode.devnet import wire
from arknode.protocol.tx import TxOut
from arknode.server import DelegateServer, DelegateSettings, Limits
from tests.actors.delegate.scenes import Owner


class Remote:
    """What `Owner` needs of a world and of a delegate, over HTTP."""

    def __init__(self, devnet, url, node):
        self._devnet, self._url, self.process, self.operator = devnet, url, node._link, self
        self.key = bytes.fromhex(httpx.get(f"{url}/v1/delegator/info").json()["pubkey"])

    @property
    def now(self):
        return self._devnet.call(lambda devnet: devnet.clock.now())

    def grant(self, outputs: list[TxOut]):
        return self._devnet.call(lambda devnet: devnet.operator.grant(outputs))

    def handle(self, request):
        reply = httpx.request(request.method, self._url + request.path, content=request.body)
        return wire.Response(reply.status_code, reply.content)


def renew_at(url, devnet, node):
    remote = Remote(devnet, url, node)
    request, deadline = Owner(remote, remote).delegates(5_000, wait=0), time.monotonic() + 120
    with httpx.Client() as client:
        while time.monotonic() < deadline:
            found = client.get(f"{url}/v1/delegate/requests/{request.id}").json()
            if found.get("status") == "renewed":
                return found
            time.sleep(0.2)
    pytest.fail(f"it is not renewed: {found}")


def test_the_devnets_delegate_renews_a_coin(ark_devnet, ark_node):
    assert len(renew_at(ark_devnet.delegate_url, ark_devnet, ark_node())["branches"]) == 1


def test_a_node_serves_as_a_delegate_and_shows_nothing_else(ark_devnet, ark_node):
    node = ark_node()
    with DelegateServer(node, "127.0.0.1:0", DelegateSettings(fee=330)) as server:
        renew_at(server.url, ark_devnet, node)
        with httpx.Client(base_url=server.url) as client:
            info = client.get("/v1/delegate/info", headers={"origin": "https://wallet.test"})
            assert info.headers["access-control-allow-origin"] == "*"
            address = node.address()
            assert info.json() == {
                "pubkey": server.key,
                "fee": "330",
                "delegateAddress": address,
                "delegatorAddress": address,
            }
            for path in ("/", "/openapi.json", "/v1/balance", "/v1/delegate/requests", "/dump"):
                assert client.get(path).status_code == 404
    node.sync()
    assert node.balance().total == 330


@pytest.mark.rule("D15")
def test_a_stranger_gets_only_so_many_calls_and_bytes(ark_node):
    node, limits = ark_node(), Limits(body_bytes=1_000, rate=0.01, burst=2)
    with DelegateServer(node, "127.0.0.1:0", limits=limits) as server:
        url = f"{server.url}/v1/delegate"
        replies = [httpx.post(url, content=b" " * size) for size in (1_001, 9, 9)]
    seen = [(reply.status_code, reply.json()["reason"]) for reply in replies]
    assert seen == [(400, "body_too_large"), (400, "invalid_input"), (429, "rate_limited")]
    with pytest.raises(InvalidInput, match="0 or at least 330"):
        DelegateServer(node, "127.0.0.1:0", DelegateSettings(fee=329))
