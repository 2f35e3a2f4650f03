from dataclasses import replace

import pytest

from arknode.actors.policy import Policy
from arknode.messages.errors import FeeTooHigh
from arknode.messages.round_state import NoncesSent
from arknode.protocol.fees import FeePrograms
from arknode.protocol.tx import TxOut
from arknode.storage.coins import VTXOS
from tests.actors.round.scenes import (
    AMOUNT,
    FORFEITS,
    REGISTER,
    amounts,
    assert_settled,
    calls,
    expire,
    failure,
    prepare,
    run_to,
)
from tests.books import DAY, outside_address, paid_onchain
from tests.probes import rows, warnings

FEES = FeePrograms("amount * 0.002", "70.0", "11.0", "200.0")
PRICES = {"board": 70 + 11, "refresh": 100 + 11, "leave": 100 + 11 + 200}
BY_KIND = FeePrograms("inputType == 'recoverable' ? {swept}.0 : 100.0")


def charged(world):
    return [intent.fee for intent in world.operator.records.intents.values()][-1]


@pytest.mark.rule("FF12", "R8")
@pytest.mark.parametrize(("flow", "fee"), PRICES.items())
def test_fee_is_previewed_capped_paid_and_shown(world, alice, flow, fee):
    world.operator.configure(fees=FEES)
    start = prepare(alice, flow)
    assert start(dry_run=True).fee == fee
    with pytest.raises(FeeTooHigh, match=f"{fee} sat, over the cap of {fee - 1}"):
        start(max_fee=fee - 1)
    assert_settled(alice, AMOUNT)
    assert start(max_fee=fee).result().fee == alice.history(kind=flow)[0].fee == fee
    assert alice.balance().total + paid_onchain(world, outside_address()) == AMOUNT - fee
    assert charged(world) == fee


@pytest.mark.rule("FF12", "FF14", "V4", "V14")
@pytest.mark.parametrize(
    ("days", "sweep", "swept_price", "fee"),
    [(6.5, True, 0, 100), (7.1, False, 0, 100), (7.1, True, 0, 0), (7.1, True, 400, 400)],
    ids=["due", "expired", "swept for less", "swept for more"],
)
def test_automatic_refresh_and_recovery_pay_the_exact_fee(
    world, alice, days, sweep, swept_price, fee
):
    program = BY_KIND.offchain_input.format(swept=swept_price)
    world.operator.configure(fees=FeePrograms(program), sweep=sweep)
    alice.grant(AMOUNT)
    expire(world, alice, days)
    world.run(10)
    (movement,) = alice.history(kind="refresh")
    assert (movement.automatic, movement.fee, charged(world)) == (True, fee, fee)
    assert_settled(alice, AMOUNT - fee)


@pytest.mark.rule("FF12", "V4")
def test_automatic_refresh_over_the_cap_warns_and_pays_nothing(world):
    alice = world.wallet("alice", policy=Policy(max_fee_base=110, max_fee_ppm=0))
    world.operator.configure(fees=FEES)
    alice.grant(AMOUNT)
    world.advance(6.5 * DAY)
    world.run(10)
    assert (warnings(alice), calls(alice, REGISTER)) == (["fee_too_high"], 0)
    assert alice.balance().spendable == AMOUNT


@pytest.mark.rule("FF12", "V4")
def test_dust_that_breaks_the_cap_does_not_stop_a_large_coin_from_renewal(world, alice):
    world.operator.configure(fees=FeePrograms("300.0"))
    large, *_ = alice.grant(AMOUNT, *[400] * 10)
    world.advance(6.5 * DAY)
    world.run(10)
    assert alice.history(kind="refresh", status="successful")[0].inputs == (large,)
    assert amounts(alice) == [400] * 10 + [AMOUNT - 300]


@pytest.mark.rule("FF12")
@pytest.mark.parametrize(("flow", "fee"), PRICES.items())
def test_fee_that_changes_before_registration_is_paid_only_within_the_cap(world, alice, flow, fee):
    start = prepare(alice, flow)
    world.operator.configure(fees=FEES)
    assert failure(start(max_fee=fee - 1)).code == "fee_too_high"
    assert_settled(alice, AMOUNT)
    world.operator.configure(fees=FeePrograms())
    alice.sync()
    world.operator.configure(fees=FEES)
    assert start(max_fee=fee).result().fee == charged(world) == fee


@pytest.mark.rule("FF12")
@pytest.mark.parametrize("flow", ["refresh", "leave"])
def test_fee_that_the_operator_computes_otherwise_is_paid_within_the_cap(world, alice, flow):
    world.operator.configure(fees=FeePrograms("(now() - birth) > 1000.0 ? 500.0 : 10.0"))
    start = prepare(alice, flow)
    coin, vtxos = alice.vtxos()[0].outpoint, world.operator.records.vtxos
    vtxos.put(coin, replace(vtxos[coin], created_at=vtxos[coin].created_at - 2_000))
    assert failure(start(max_fee=499)).code == "fee_too_high"
    assert start().result().fee == charged(world) == 500
    assert alice.balance().total + paid_onchain(world, outside_address()) == AMOUNT - 500


@pytest.mark.rule("W2")
def test_refresh_follows_a_signer_that_was_retired_meanwhile(world, alice):
    start = prepare(alice, "refresh")
    world.operator.rotate_signer()
    start().result()
    (coin,) = rows(alice, VTXOS).values()
    assert coin.vtxo.lock.signer == world.operator.keys.signer[-32:]


def test_signer_changed_without_retiring_the_old_one_gets_no_intent(world, alice):
    start = prepare(alice, "refresh")
    terms = alice.process.env.operator.terms
    alice.process.env.operator.terms = lambda: replace(terms(), deprecated=())
    world.operator.rotate_signer()
    assert failure(start()).code == "operator_key_changed"
    assert (world.operator.queued, calls(alice, FORFEITS)) == ([], 0)
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("R9")
def test_ban_is_reported_and_passes(world, alice):
    world.operator.configure(ban_threshold=1)
    start = prepare(alice, "refresh")
    operation = start()
    run_to(world, alice, NoncesSent)
    alice.process.kill()
    world.run(30)
    alice.process.start()
    assert failure(operation).code == "vtxo_banned"
    assert_settled(alice, AMOUNT)
    world.run(300)
    start().result()


@pytest.mark.rule("R3", "W1")
@pytest.mark.parametrize("merge", [False, True])
def test_refresh_too_heavy_for_one_intent_goes_in_parts(world, alice, merge):
    world.operator.configure(max_tx_weight=3_000)
    coins = alice.grant(*[10_000] * 9)
    movement = alice.refresh(all=True, merge=merge).result()
    assert sorted(movement.inputs) == sorted(coins)
    assert calls(alice, REGISTER) == 3
    assert amounts(alice) == ([30_000] * 3 if merge else [10_000] * 9)
    assert_settled(alice, 90_000)


@pytest.mark.rule("V4")
def test_coin_that_the_operator_refuses_does_not_block_an_automatic_refresh(world, alice):
    bad, *good = alice.grant(1_000, 1_000, AMOUNT)
    alice.process.kill()
    vtxos = world.operator.records.vtxos
    vtxos.put(bad, replace(vtxos[bad], spent=True))
    expire(world, alice, 6.5)
    world.run(30)
    renewed = alice.history(kind="refresh", status="successful")
    assert {coin for movement in renewed for coin in movement.inputs} >= set(good)
    assert amounts(alice) == [1_000, 1_000, AMOUNT]


@pytest.mark.rule("V14", "W2")
def test_subdust_coin_is_merged_into_a_refresh(world, alice):
    world.operator.configure(dust=500)
    (coin,) = alice.grant(AMOUNT)
    world.operator.configure(dust=330)
    vtxos = world.operator.records.vtxos
    (small,) = world.operator.grant([TxOut(400, vtxos[coin].script)])
    vtxos.put(small.outpoint, replace(small, swept=True))
    world.operator.configure(dust=500)
    alice.sync()
    assert alice.balance().recoverable == 400
    alice.refresh(all=True).result()
    assert amounts(alice) == [AMOUNT + 400]
    assert len(world.operator.records.forfeits) == 1
