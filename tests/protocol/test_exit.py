from dataclasses import replace

import pytest

from arknode.protocol.delay import Delay
from arknode.protocol.exit import estimate_exit, exit_coin, fee_child, sweep
from arknode.protocol.onchain import InsufficientFunds
from arknode.protocol.tx import ANCHOR, Tx, TxIn, TxOut
from tests.protocol.spending import (
    CHANGE,
    OWNER,
    PAYEE,
    STRANGER,
    consensus_accepts,
    key_coins,
    outpoint,
    refusal,
    signed,
    vtxo_tree,
)


def parent(number=0):
    return Tx(3, (TxIn(outpoint(number), witness=(bytes(64),)),), (TxOut(50_000, CHANGE), ANCHOR))


def vtxo(amount=50_000):
    return exit_coin(outpoint(9), amount, vtxo_tree(), [OWNER])


@pytest.mark.rule("X3", "FF22")
def test_child_pays_for_both_at_the_rate():
    child = fee_child(parent(), key_coins(500, 20_000), CHANGE, 2.5)
    tx = signed(child)
    assert (tx.version, tx.inputs[0].outpoint) == (3, parent().outpoint(1))
    assert (parent().vsize, tx.vsize, child.fee) == (124, 153, 693)
    assert consensus_accepts(tx, child.psbt.spent)


@pytest.mark.rule("FF22")
def test_replacement_pays_the_new_rate_and_at_least_its_own_relay():
    coins = key_coins(20_000)
    old = fee_child(parent(), coins, CHANGE, 2)
    assert fee_child(parent(), coins, CHANGE, 30, replaces=old).fee == 30 * 277
    assert fee_child(parent(), coins, CHANGE, 2.1, replaces=old).fee == old.fee + 153


def test_larger_replacement_beats_the_old_childs_rate():
    coins = key_coins(8_700, 8_000)
    old = fee_child(parent(), coins, CHANGE, 30)
    new = fee_child(parent(), coins, CHANGE, 31, replaces=old)
    assert (len(old.coins), len(new.coins)) == (2, 3)
    assert new.fee / new.vsize > old.fee / old.vsize


@pytest.mark.rule("FF21")
def test_missing_fee_coins_name_the_shortfall_that_the_estimate_gave():
    with pytest.raises(InsufficientFunds) as caught:
        fee_child(parent(), [], CHANGE, 2)
    assert caught.value.shortfall == estimate_exit([parent()], vtxo(), PAYEE, 2).fee_funds == 884


def test_child_that_could_not_be_relayed_is_refused():
    coins = key_coins(20_000)
    assert refusal(fee_child, parent(), key_coins(*[650] * 60), CHANGE, 10) == "too_large"
    assert refusal(fee_child, replace(parent(), version=2), coins, CHANGE, 1) == "no_anchor"
    unsigned = parent().with_witnesses([()])
    assert refusal(fee_child, unsigned, coins, CHANGE, 1) == "missing_signature"


@pytest.mark.parametrize("delay", [Delay.blocks(144), Delay.seconds(1024)])
def test_sweep_is_valid_only_with_its_delay(delay):
    coin = exit_coin(outpoint(0), 50_000, vtxo_tree(delay), [OWNER])
    spend = sweep([coin], PAYEE, 3)
    assert spend.fee == 3 * signed(spend).vsize
    assert consensus_accepts(signed(spend), [coin.output])
    early = sweep([replace(coin, sequence=delay.sequence - 1)], PAYEE, 3)
    assert not consensus_accepts(signed(early), [coin.output])


def test_coin_without_an_exit_leaf_of_ours_cannot_be_swept():
    assert refusal(exit_coin, outpoint(0), 50_000, vtxo_tree(), [STRANGER]) == "no_exit_leaf"


@pytest.mark.rule("X4")
def test_sweep_rate_is_capped():
    spend = sweep([vtxo()], PAYEE, 900)
    assert spend.fee == 100 * spend.vsize == estimate_exit([], vtxo(), PAYEE, 900).total


@pytest.mark.rule("X2")
def test_estimate_is_what_the_exit_then_pays():
    path = [parent(0), parent(1), parent(2)]
    cost = estimate_exit([*path, parent(0)], vtxo(), PAYEE, 4.2)
    cost.check()
    funds = cost.fee_funds
    for tx in path:
        funds = fee_child(tx, key_coins(funds), CHANGE, 4.2).outputs[0].amount
    assert (cost.transactions, funds) == (3, 330)
    assert sweep([vtxo()], PAYEE, 4.2).outputs[0].amount == cost.payout


@pytest.mark.rule("X2", "FF21")
@pytest.mark.parametrize(("amount", "code"), [(1, "dust"), (500, "dust"), (700, "uneconomic_exit")])
def test_exit_not_worth_making_is_refused(amount, code):
    assert refusal(estimate_exit([parent()], vtxo(amount), PAYEE, 2).check) == code
