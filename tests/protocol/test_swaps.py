import json
from dataclasses import replace

import pytest

from arknode.protocol import bolt11, rfq
from arknode.protocol.network import Network
from arknode.protocol.solver_card import Card, Market, signed_card
from tests.fuzz.swaps import CARD, DELAY, INVOICE, PAY, SECRET, quote_for
from tests.protocol.spending import OPERATOR, STRANGER, refusal


@pytest.mark.rule("L1")
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"currency": "bc"}, "wrong_network"),
        ({"amount_msat": None}, "invoice_without_amount"),
        ({"amount_msat": 1_001}, "invoice_fraction"),
        ({"expiry": 60}, "invoice_expired"),
    ],
)
def test_invoice_that_a_swap_cannot_pay_is_refused(change, code):
    now = INVOICE.timestamp + 60
    INVOICE.check_payable(Network.REGTEST, now)
    invoice = bolt11.decode(f" LIGHTNING:{bolt11.encode(replace(INVOICE, **change), SECRET)}\n")
    assert refusal(invoice.check_payable, Network.REGTEST, now) == code


@pytest.mark.rule("L3")
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"rfq_id": "00" * 32}, "wrong_quote"),
        ({"pair": rfq.RECEIVE}, "wrong_quote"),
        ({"solver_key": STRANGER}, "wrong_lockup"),
        ({"locktime": 1_800_000_001}, "wrong_lockup"),
        ({"refund_delay": 2049}, "invalid_delay"),
    ],
)
def test_quote_that_does_not_give_its_address_is_refused(change, code):
    quote = replace(quote_for(PAY), **change)
    assert refusal(rfq.quoted_contract, PAY, quote, Network.REGTEST, OPERATOR, DELAY) == code


def test_only_regtest_trusts_the_emulator_whose_secret_is_known():
    known = rfq.emulator_keys(Network.REGTEST)[0]
    assert [n for n in Network if known in rfq.emulator_keys(n)] == [Network.REGTEST]


def test_amounts_are_whole_numbers_or_digits():
    message = quote_for(PAY).to_json()
    assert rfq.read_reply({**message, "from_amount": "2", "new": 1}) == quote_for(PAY)
    for amount in (2.5, -2, True, "2e0", None, 2**64):
        assert refusal(rfq.read_reply, {**message, "from_amount": amount}) == "malformed"


def test_card_must_be_as_it_was_signed():
    card = signed_card(CARD, SECRET)
    assert Card.parse(json.dumps(card)).url == "https://a.invalid"
    assert refusal(Card.parse, json.dumps({**card, "name": "other"})) == "bad_signature"
    bare = signed_card({**CARD, "markets": []}, SECRET)
    assert refusal(Card.parse, json.dumps(bare)) == "no_lightning_market"


def test_fees_round_towards_the_solver():
    for flat, cost in ((0, 50_151), (50, 50_201)):
        market = Market(30, flat, 0, 0, 0, 0)
        assert (market.cost_of(50_000), cost - market.fee_on(cost)) == (cost, 50_000)
