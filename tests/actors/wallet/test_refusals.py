"""One coin that the operator refuses does not take its neighbours down with it."""

import json

import pytest

from arknode.adapters.transport import Reply, Request
from arknode.protocol.psbt import Psbt
from tests.actors.round.scenes import REGISTER, expire, failure
from tests.books import DAY, assert_at_rest, outside_address, paid_onchain


def refuse(node, bad, named=False):
    """Returns the coins of each request that was refused."""
    refused, text = [], f"SOMETHING_NEW (77): no{f' to {bad}' if named else ''}"

    def intercept(request):
        if not isinstance(request, Request) or request.path not in (REGISTER, "/v1/tx/submit"):
            return None
        body = json.loads(request.body)
        psbts = body.get("checkpointTxs") or [body["intent"]["proof"]]
        coins = {txin.outpoint for each in psbts for txin in Psbt.from_base64(each).tx.inputs}
        if bad not in coins:
            return None
        refused.append(coins)
        return Reply(400, json.dumps({"code": 3, "message": text}).encode())

    node.process.intercept = intercept
    return refused


def renewed(node):
    return {coin for each in node.history(status="successful") for coin in each.inputs}


@pytest.mark.rule("V4")
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("count", [3, 40])
def test_automatic_refresh_finds_the_bad_coin_and_keeps_it_apart(world, alice, count, named):
    bad, *good = alice.grant(*[1_000] * count)
    world.advance(0.1 * DAY)
    (next_due,) = alice.grant(1_000)
    refused = refuse(alice, bad, named)
    expire(world, alice, 5.95)
    world.run(120)
    assert renewed(alice) == set(good)
    assert all(each.inputs == (bad,) for each in alice.history(status="failed"))
    refused.clear()
    expire(world, alice, 0.2)
    world.run(120)
    assert next_due in renewed(alice)
    assert refused and not any(next_due in coins for coins in refused)


@pytest.mark.rule("W6")
def test_leave_skips_a_coin_that_is_named(world, alice):
    bad, _ = alice.grant(1_000, 50_000)
    refuse(alice, bad, named=True)
    movement = alice.leave(outside_address(), all=True, merge=True).result()
    assert (movement.outcome, movement.skipped[bad].code) == ("partial", "something_new")
    assert paid_onchain(world, outside_address()) == 50_000
    assert_at_rest(alice)


def test_manual_refresh_renews_the_rest_and_reports_the_failure(alice):
    bad, *good = alice.grant(1_000, 1_000, 50_000)
    refuse(alice, bad)
    assert failure(alice.refresh(all=True)).code == "something_new"
    assert renewed(alice) == set(good)
    assert_at_rest(alice)


@pytest.mark.parametrize("in_round", [False, True])
def test_payment_does_not_fail_twice_for_the_same_neighbour(world, alice, bob, in_round):
    (bad,) = alice.grant(330)
    if not in_round:  # There a coin is taken only where it is needed.
        alice.grant(9_670)
    world.advance(600)
    alice.grant(1_000_000)
    refuse(alice, bad)
    assert failure(alice.send(bob.address(), 10_000, in_round=in_round)).code == "something_new"
    for _ in range(2):
        assert bad not in alice.send(bob.address(), 10_000, in_round=in_round).result().inputs
