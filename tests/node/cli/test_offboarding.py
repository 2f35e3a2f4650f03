"""Paying on chain from the command line."""

import pytest

from arknode import Node
from tests.books import outside_address
from tests.node.cli.shell import paid_to


@pytest.fixture
def like_arkd(server):
    server.call(lambda net: net.operator.configure(offboard=False))
    yield
    server.call(lambda net: net.operator.configure(offboard=True))


def test_send_onchain_and_offboard_empty_a_wallet(carol, server):
    carol.fund(100_000)
    shop, savings = outside_address(51), outside_address(52)
    preview = carol.json("send-onchain", shop, 25_000, "--dry-run")
    assert (preview["dry_run"], preview["fee"]) == (True, 534)
    assert "over the cap" in carol("send-onchain", shop, 25_000, "--max-fee", 533).line()
    assert "--all" in carol("offboard", savings).line(2)
    assert "AMOUNT" in carol("send-onchain", shop).line(2)

    sent = carol.json("send-onchain", shop, 25_000, "--key", "order")
    assert (sent["status"], sent["fee"], sent["amount"]) == ("successful", 534, -25_534)
    assert carol.json("send-onchain", shop, 25_000, "--key", "order")["id"] == sent["id"]
    assert "Offboard: successful" in carol("offboard", savings, "--all").out
    assert (paid_to(server, shop), paid_to(server, savings)) == (25_000, 74_466 - 732)
    assert carol.balance() == {}


def test_operator_without_the_extension_is_named_in_the_output(carol, server, like_arkd):
    carol.fund(100_000)
    shown = carol("offboard", outside_address(53), "--all").out
    assert "Offboard: successful" in shown
    assert "goes through a round" in shown
    assert paid_to(server, outside_address(53)) == 100_000


def test_command_is_handed_to_a_running_node(carol, server):
    carol.fund(100_000)
    with Node.open(carol.directory):
        sent = carol.json("send-onchain", outside_address(54), 25_000)
    assert (sent["status"], paid_to(server, outside_address(54))) == ("successful", 25_000)
