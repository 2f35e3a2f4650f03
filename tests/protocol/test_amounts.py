import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.protocol.amounts import AmountError, format_btc, parse_amount
from arknode.protocol.tx import MAX_MONEY

pytestmark = pytest.mark.rule("FF4")

READ = {
    1000: ["1000", " 1 000\n", "1\u00a0000", "1\u202f000", "1_000", "1'000", "1000.00", "1,000.00"],
    21: ["21 sats", "21SAT", "21 satoshis", "\uff12\uff11", "0.00000021 BTC"],
    1_000_000: ["1,000,000", "1.000.000", "1.000.000,00", ".01btc"],
    100_000: ["0,001 BTC", "0.001 btc", "0.0010000000 BTC"],
    29_000_000: ["0.29 BTC", "0,29 BTC"],
    112_500_000: ["1.125 BTC"],
}
REFUSED = {
    "ambiguous": ["1,000", "1.000", "0,001", "21,000 sats", "1,125 BTC"],
    "fraction of a sat": ["1.5", "1,5 sats", "0.000000001 BTC"],
    "zero": ["0", "0.0 BTC"],
    "negative": ["-5", "\u22125"],
    "more than all": ["21000001 BTC"],
    "not a": [
        "1e3",
        "",
        "BTC",
        "1abc",
        "5 mBTC",
        "10 00",
        "1,000,00",
        "+5",
        "10\u00b2",
        "9" * 5000,
    ],
}


@pytest.mark.parametrize(("text", "sats"), [(t, n) for n, texts in READ.items() for t in texts])
def test_amount_is_read_exactly(text, sats):
    assert parse_amount(text) == sats


@pytest.mark.parametrize("reason", REFUSED)
def test_refusal_gives_the_reason_and_an_example(reason):
    for text in REFUSED[reason]:
        with pytest.raises(AmountError, match=f"{reason}.*like 21000"):
            parse_amount(text)


def test_default_unit_applies_to_bare_numbers_only():
    assert parse_amount("2", "btc") == 200_000_000
    assert parse_amount("2 sats", "btc") == 2


@settings(derandomize=True, deadline=None)
@given(st.integers(1, MAX_MONEY))
def test_every_amount_survives_formatting_as_bitcoin(sats):
    assert parse_amount(format_btc(sats), "btc") == sats
