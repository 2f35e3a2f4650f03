"""Open a channel between two nodes on a private devnet, and close it each of three ways.

Run it with `python examples/channel.py`. It needs the `devnet` extra. Each string that passes
between the two nodes is a message that a real program would send over its own connection.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from arknode import Node, Operation
from arknode.devnet.server import Server, serve_in_background
from arknode.protocol.address import onchain_script

AMOUNT, TO_HUB = 50_000, 20_000
PATIENCE = 60
HOUR = 3600


def open_channel(client: Node, hub: Node, *, with_final_spend: bool = True) -> str:
    channel = client.open_channel(hub.channel_keys(), AMOUNT)  # Reserves coins, and pays nothing.
    hub.accept_channel(client.channel_offer(channel.id))

    if with_final_spend:  # The outpoint is fixed, so both can sign their way out beforehand.
        payouts = {client.address(onchain=True): AMOUNT - TO_HUB, hub.address(onchain=True): TO_HUB}
        client.store_final_spend(channel.id, payouts, hub.sign_final_spend(channel.id, payouts))
        hub.store_final_spend(channel.id, payouts, client.sign_final_spend(channel.id, payouts))

    client.fund_channel(channel.id).result(PATIENCE)
    print(f"channel {channel.id[:8]} is {hub.verify_channel(channel.id).state}")
    return channel.id


def close_together(client: Node, hub: Node, id: str) -> None:
    payouts = {client.address(): AMOUNT - TO_HUB, hub.address(): TO_HUB}
    proposal = hub.propose_close(id, payouts)
    acceptance = client.accept_close(id, payouts, proposal)
    closed = hub.finish_close(id, acceptance).result(PATIENCE)
    client.operation(client.channel(id).closing).result(PATIENCE)
    print(f"cooperative close: the hub gets {closed.amount} sat off chain")


def wait_out(devnet: Server, node: Node, exit: Operation, delay: int) -> int:
    """Let the node publish the coin, skip its delay, and return what the exit paid out."""
    while "delay" not in exit.wait(PATIENCE).waiting_for and exit.status == "pending":
        node.sync(PATIENCE)
    devnet.call(lambda net: net.advance(delay + HOUR))
    node.sync(PATIENCE)
    done = exit.result(PATIENCE)
    return done.amount + done.fee


def fund(devnet: Server, node: Node, address: str, sats: int) -> None:
    devnet.call(lambda net: net.chain.fund(onchain_script(address, node.network), sats))
    node.sync(PATIENCE)


def board(devnet: Server, node: Node) -> None:
    fund(devnet, node, node.address(boarding=True), AMOUNT)
    node.board().result(PATIENCE)


def main() -> None:
    for name in [name for name in os.environ if name.startswith("ARKNODE_")]:
        del os.environ[name]  # Such a setting could aim the nodes at a real operator.
    with tempfile.TemporaryDirectory() as folder, serve_in_background() as devnet:
        urls = {"operator": devnet.url, "esplora": devnet.esplora_url}
        with (
            Node.create(Path(folder, "client"), **urls) as client,
            Node.create(Path(folder, "hub"), **urls) as hub,
        ):
            for node in (client, hub):  # An exit pays its fees from an on-chain coin.
                fund(devnet, node, node.address(onchain=True), 20_000)

            board(devnet, client)
            id = open_channel(client, hub)
            paid = wait_out(devnet, hub, hub.force_close(id), hub.channel(id).channel_delay)
            print(f"final spend: the hub gets {paid} sat on chain, less fees")

            board(devnet, client)
            id = open_channel(client, hub, with_final_spend=False)
            refund = client.refund_channel(id)
            paid = wait_out(devnet, client, refund, client.channel(id).funder_delay)
            print(f"refund: the client gets {paid} sat on chain, less fees")

            board(devnet, client)
            close_together(client, hub, open_channel(client, hub))

            for name, node in (("client", client), ("hub", hub)):
                node.sync(PATIENCE)
                books = "add up" if node.audit().ok else "are wrong"
                print(f"the {name}'s books {books}")


if __name__ == "__main__":
    main()
