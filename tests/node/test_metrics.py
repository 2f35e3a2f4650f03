import httpx
import pytest
from prometheus_client import CollectorRegistry

from arknode import InvalidInput, Refused
from arknode.metrics import MetricsServer, NodeCollector
from tests.node.cli.shell import finished


def test_wallets_share_a_registry_and_a_closed_one_is_down(alice, bob):
    alice.grant(50_000)
    registry = CollectorRegistry()
    for name, node in (("alice", alice), ("bob", bob)):
        registry.register(NodeCollector(node, {"wallet": name}))
    bob.close()

    def value(name, wallet="alice", **labels):
        return registry.get_sample_value(f"arknode_{name}", {"wallet": wallet, **labels})

    assert value("balance_sats", bucket="spendable") == 50_000
    assert (value("alert", code="no_fee_coin"), value("health")) == (1, 2)
    assert value("next_expiry_seconds") > 86_400
    assert (value("up"), value("up", "bob")) == (1, 0)


def test_a_bad_or_taken_port_is_refused(alice):
    with pytest.raises(InvalidInput):
        MetricsServer(alice, 70_000)
    with MetricsServer(alice, 0) as first, pytest.raises(Refused, match="cannot serve metrics"):
        MetricsServer(alice, httpx.URL(first.url).port)


def test_run_serves_them_on_loopback(carol):
    with carol.spawn("run", "--metrics-port", 0) as node:
        url = node.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:") and "Running" in node.stdout.readline()
        assert "arknode_up 1.0" in httpx.get(url, trust_env=False).text.splitlines()
        node.terminate()
        assert finished(node).status == 0


def test_they_are_served_on_a_chosen_host(alice):
    with MetricsServer(alice, 0, "localhost") as server:
        assert server.url.startswith("http://localhost:")
        assert "arknode_up 1.0" in httpx.get(server.url, trust_env=False).text.splitlines()
    for host in ("", "127.0.0.1:9464", "two words"):
        with pytest.raises(InvalidInput, match="a host is"):
            MetricsServer(alice, 0, host)
