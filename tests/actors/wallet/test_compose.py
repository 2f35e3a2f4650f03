from dataclasses import replace

import pytest

from arknode.actors.rules import weights
from arknode.actors.rules.surcharge import surcharged
from arknode.actors.wallet.compose import Composer
from arknode.messages.errors import Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from tests.actors.vtxo.coins import DELAY, SCRIPT, SIGNER, before_expiry, vtxo

TERMS = Terms(
    Network.REGTEST, SIGNER, SIGNER, SCRIPT, b"", DELAY, DELAY, session_seconds=30, dust=330,
    min_vtxo=330, max_vtxo=None, min_utxo=330, max_utxo=None, max_weight=40_000, fees=FeePrograms(),
)  # fmt: skip


def composer(**changes):
    return Composer(replace(TERMS, **changes), before_expiry(100))


@pytest.mark.rule("W2", "R2")
def test_every_piece_names_the_coins_that_it_replaces():
    coins = [vtxo(10_000, 0), vtxo(15_001, 1)]
    outputs = composer(max_vtxo=10_000).swap(coins, SCRIPT).outputs
    assert [(output.amount, output.piece) for output in outputs] == [
        (8_334, 0),
        (8_334, 1),
        (8_333, 2),
    ]
    assert {output.replaces for output in outputs} == {tuple(coin.outpoint for coin in coins)}


@pytest.mark.rule("FF12")
def test_fee_on_an_output_is_the_least_that_covers_itself():
    swap = composer(fees=FeePrograms(offchain_output="amount * 0.01")).swap([vtxo(10_100)], SCRIPT)
    assert (swap.outputs[0].amount, swap.fee) == (10_000, 100)


@pytest.mark.parametrize(
    ("changes", "amounts", "code"),
    [
        ({"fees": FeePrograms("71.0")}, [400], "amount_too_low"),
        ({"min_vtxo": 1_000}, [999], "amount_too_low"),
        ({"max_vtxo": 500}, [600], "amount_too_high"),
        ({"max_vtxo": 1_000}, [10_000_000], "amount_too_high"),
        ({"max_vtxo": 1_000, "max_weight": 3_000}, [2_500] * 4, "too_heavy"),
    ],
)
def test_swap_that_the_operator_would_refuse_is_not_composed(changes, amounts, code):
    with pytest.raises(Refused) as refusal:
        composer(**changes).swap([vtxo(amount, n) for n, amount in enumerate(amounts)], SCRIPT)
    assert refusal.value.code == code


@pytest.mark.rule("R3")
def test_intents_hold_every_swap_once_and_stay_within_the_weight_limit():
    swaps = [composer().swap([vtxo(number=n)], SCRIPT) for n in range(200)]
    intents = list(composer().intents(swaps))
    assert [swap for intent in intents for swap in intent] == swaps
    assert [len(intent) for intent in intents] == [65, 65, 65, 5]
    assert not weights.fits(66, [swap.outputs[0] for swap in swaps[:66]], TERMS.max_weight)


@pytest.mark.rule("FF12")
def test_surcharge_never_falls_on_a_recipient_or_leaves_dust():
    paid, change = Output(5_000, SCRIPT, payment=True), Output(1_000, SCRIPT)
    assert surcharged([paid, change], 670, TERMS) == (paid, replace(change, amount=330))
    with pytest.raises(Refused, match="671 sat more"):
        surcharged([paid, change], 671, TERMS)
