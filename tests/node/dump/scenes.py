"""Nodes in trouble, for dumps to tell of."""

from arknode.actors.runtime.actor import DurableActor
from arknode.messages.codec import Record, record
from arknode.messages.errors import Unreachable
from arknode.messages.runtime import Effect, Retry
from arknode.messages.wallet import WALLET

HOSTILE = "<img src=x onerror=alert(1)></style>\x1b[2J\n\u202e;%%{init}%% `x`"


def stuck_payment(world, alice, bob, **options):
    alice.grant(50_000, 7_000)
    address = bob.address()
    world.operator.stop()
    operation = alice.send(address, 21_000, **options)
    world.run(100)
    return operation


@record("test.dump.order")
class Order(Record):
    customer: str
    fatal: bool = False


@record("test.dump.ship")
class Ship(Effect):
    RETRY = Retry.FOREVER
    customer: str


class Shop(DurableActor):
    """A host's actor, whose carrier never answers."""

    kind = "shop"
    supervisor = WALLET
    mended = False

    @classmethod
    def label(cls, state):
        return "Shipping" if state else "-"

    def receive(self, turn, message):
        if message.fatal and not self.mended:
            raise ValueError(f"cannot serve {message.customer}")
        turn.cause = f"order of {turn.key}"
        turn.become(message)
        turn.effect(Ship(message.customer))
        turn.set_timer("remind", 3600, message)


def open_shop(world, customer="Erika Mustermann"):
    """A node with one order on its way, and one that has become a dead letter."""

    def ship(effect, emit):
        raise Unreachable(f"no carrier for {effect.customer}")

    shop = Shop()
    node = world.wallet("shop", actors=[shop], handlers={Ship: ship})
    world.expect_dead_letters("shop/*")
    node.process.ask("shop/1", Order(customer))
    node.actor("shop/2").tell(Order(customer, fatal=True))
    world.run(60)
    return node, shop
