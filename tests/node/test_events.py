import asyncio

import pytest

from arknode.sim.transport import Fault
from tests.probes import losing


async def drained(stream):
    return [event async for event in stream]


@pytest.mark.rule("A10")
@pytest.mark.parametrize("read", [list, lambda stream: asyncio.run(drained(stream))])
def test_host_that_restarts_hears_of_each_payment_once(world, alice, bob, read):
    alice.grant(100_000)
    cursor, heard = 0, []
    for order in range(4):
        to = bob.receive(f"order-{order}")
        if order % 2:
            bob.process.kill()  # This one is paid while the shop is down.
        alice.send(to, 1_000 + order).result()
        bob.process.restart()
        bob.sync()
        stream = bob.events(after=cursor)
        heard += [(event.kind, event.label, event.amount) for event in read(stream)]
        cursor = stream.cursor
    assert heard == [("received", f"order-{order}", 1_000 + order) for order in range(4)]
    assert read(bob.events(after=cursor)) == []


def test_following_waits_for_the_next_event(alice, bob):
    alice.grant(10_000)
    stream = bob.events(follow=True, timeout=30)
    payment = alice.send(bob.receive("tea"), 1_000)
    assert next(stream).outpoints == payment.outputs[:1]
    assert list(stream) == []


def test_each_ending_is_one_event_with_its_key_and_cause(alice, bob):
    alice.grant(10_000)
    to, stream = bob.address(), alice.events()
    list(stream)
    alice.send(to, 1_000, key="paid").result()
    alice.abort(alice.prepare(to, 1_000, key="aborted"))
    alice.process.intercept = losing("/tx/submit", Fault.LOSE)
    alice.send(to, 1_000, key="stuck")
    alice.send(to, 1_000, key="starved").wait()
    assert [(event.kind, event.key, event.amount, event.code) for event in stream] == [
        ("sent", "paid", -1_000, ""),
        ("cancelled", "aborted", 0, ""),
        ("failed", "starved", 0, "funds_locked"),
    ]
