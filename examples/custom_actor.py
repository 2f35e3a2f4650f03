"""A durable actor of your own: a standing order that pays in instalments, through any restart.

It runs on a private development network: python examples/custom_actor.py
"""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import httpx

from arknode import Node, Refused, Status, host
from arknode.devnet.server import serve_in_background
from arknode.host import DurableActor, Effect, EffectFailed, OperationEnded, Record, Turn, record


@record("example.order")
class StandingOrder(Record):
    """The message that opens an order, and also its state."""

    to: str
    amount: int
    instalments: int
    every: float
    paid: int = 0
    trouble: str = ""


@record("example.due")
class Due(Record):
    pass


@record("example.notify")
class Notify(Effect):
    """Anything with I/O is an effect. It runs after its turn is on disk, at least once."""

    text: str


class StandingOrders(DurableActor):
    """One object serves every address `order/NAME`, each with its own state and mailbox."""

    kind = "order"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        order = turn.state_as(StandingOrder)
        match message:
            case StandingOrder() if order is None:
                turn.become(message)
                turn.set_timer("next", 0, Due())
            case StandingOrder():
                raise Refused(f"{turn.key} exists already")
            case Due() if order:
                try:
                    host.pay(turn, order.to, order.amount, key=f"{turn.address}/{order.paid}")
                except Refused as refusal:  # Nothing was stored, so the key can be used again.
                    turn.become(replace(order, trouble=refusal.message))
                    turn.set_timer("next", order.every, Due())
            case OperationEnded(status=Status.SUCCESSFUL) if order:
                turn.become(order := replace(order, paid=order.paid + 1, trouble=""))
                turn.effect(Notify(f"{turn.key}: paid {order.paid} of {order.instalments}"))
                if order.paid < order.instalments:
                    turn.set_timer("next", order.every, Due())
            case OperationEnded(status=status, problem=problem) if order:
                turn.become(replace(order, trouble=problem.message if problem else status))
            case EffectFailed(Notify()):
                pass  # A lost notice must not stop the payments.
            case _:
                raise host.Unexpected(message)
        return None


def notify(effect: Notify, _: host.Emit) -> None:
    print(effect.text)


def open_with_orders(directory: Path) -> Node:
    return Node.open(directory, actors=[StandingOrders()], handlers={Notify: notify})


def main() -> None:
    for name in [name for name in os.environ if name.startswith("ARKNODE_")]:
        del os.environ[name]  # Such a setting could aim the nodes at a real operator.
    with tempfile.TemporaryDirectory() as scratch, serve_in_background() as devnet:
        home, servers = Path(scratch), {"operator": devnet.url, "esplora": devnet.esplora_url}
        with Node.create(home / "tenant", **servers) as tenant:
            deposit = {"address": tenant.address(boarding=True), "sats": 100_000}
            httpx.post(f"{devnet.url}/devnet/fund", json=deposit, trust_env=False)
            tenant.board().result(60)

        with Node.create(home / "landlord", **servers) as landlord:
            with open_with_orders(home / "tenant") as tenant:
                tenant.ask("order/rent", StandingOrder(landlord.address(), 5_000, 3, every=0.1))
            with open_with_orders(home / "tenant") as tenant:  # It goes on where it stopped.
                for event in landlord.events(follow=True, timeout=60):
                    if event.kind == "received" and landlord.balance().total >= 15_000:
                        break
                tenant.sync()
                print(tenant.dump("order/rent").actors[0].address, "is in the dump")
            print("the landlord has", landlord.balance().total, "sat")


if __name__ == "__main__":
    main()
