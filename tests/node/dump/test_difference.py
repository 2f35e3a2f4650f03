import json

import pytest

from arknode import InvalidInput
from arknode.dump.difference import between
from tests.node.dump.scenes import stuck_payment


def test_a_difference_follows_a_payment_to_its_end(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    (spent,) = operation.movement.inputs
    saved = json.loads(json.dumps(alice.dump().as_json()))
    world.run(200)
    assert between(saved, alice.dump()) == []
    world.operator.start()
    change = operation.result().outputs[-1]
    changes = {(c.subject, c.field): (c.before, c.after) for c in between(saved, alice.dump())}
    assert changes["balance", "total"] == (57_000, 36_000)
    assert changes[f"vtxo/{spent}", ""] == ("Spending", None)
    assert changes[f"vtxo/{change}", ""] == (None, "Live")
    assert changes[f"operation {operation.id}", ""] == ("send, submitted", None)
    assert "~ counts  vtxo Live: 1 → 2" in map(str, between(saved, alice.dump()))


def test_an_actor_past_the_end_of_a_page_has_not_gone(alice):
    alice.grant(1_000, 2_000, 3_000)
    whole = alice.dump()
    for limit in (1, 2, len(whole.actors) - 1):
        assert between(whole, alice.dump(limit=limit)) == []


def test_only_like_dumps_are_compared(alice):
    dump = alice.dump()
    for other in ([], {}, {**dump.as_json(), "version": 2}, {**dump.as_json(), "actors": [1]}):
        with pytest.raises(InvalidInput):
            between(other, dump)
    with pytest.raises(InvalidInput, match="redacted"):
        between(dump, alice.dump(redact=True))
