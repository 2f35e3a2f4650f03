import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.protocol.address import ArkAddress, onchain_address
from arknode.protocol.embit_bridge import bech32_encode, to_symbols
from arknode.protocol.errors import AddressError
from arknode.protocol.network import Network
from arknode.protocol.tx import MAX_MONEY
from arknode.protocol.uri import Destination, parse_destination, payment_uri
from tests.protocol.spending import CHANGE, HUB, OPERATOR, OWNER, PAYEE, STRANGER, refusal

ADDRESS = ArkAddress.of(Network.REGTEST, OPERATOR, OWNER)
ARK, ELSEWHERE = str(ADDRESS), str(ArkAddress.of(Network.REGTEST, STRANGER, OWNER))
MAINNET_ARK = str(ArkAddress.of(Network.BITCOIN, OPERATOR, OWNER))
BARK = bech32_encode("tark", [1, *to_symbols(bytes(40))], bech32m=True)
SEGWIT = onchain_address(PAYEE, Network.REGTEST)
P2SH = b"\xa9\x14" + bytes(range(20)) + b"\x87"
P2PKH = b"\x76\xa9\x14" + bytes(range(20)) + b"\x88\xac"


def parse(text, **options):
    return parse_destination(text, Network.REGTEST, [b"\x03" + OPERATOR, HUB], **options)


def ark_text(data, prefix="tark", bech32m=True):
    return bech32_encode(prefix, to_symbols(data), bech32m=bech32m)


@pytest.mark.rule("FF2")
def test_capitals_and_padding_change_nothing():
    for expected in (Destination(ARK, ADDRESS.script, ADDRESS), Destination(SEGWIT, PAYEE)):
        assert parse(f" \ufeff{expected.text.upper()}\u200b\r\n") == expected
        assert refusal(parse, expected.text[:20] + expected.text[20:].upper()) == "mixed_case"


@pytest.mark.rule("FF2")
@pytest.mark.parametrize("script", [P2SH, P2PKH])
def test_base58_keeps_its_case(script):
    text = onchain_address(script, Network.REGTEST)
    assert parse(f" {text} ") == parse(f"BITCOIN:{text}") == Destination(text, script)
    assert refusal(parse, text.upper()) == "invalid_address"


@pytest.mark.rule("FF3")
@pytest.mark.parametrize(
    "uri",
    [
        f"BITCOIN:{SEGWIT}?amount=0.00010001&ark={ARK}",
        f"bitcoin:?amount=0.00010001&ark={ARK}",
        f"bitcoin:{SEGWIT}?ark={ELSEWHERE}&ark={ARK}&amount=.00010001",
        f"bitcoin:{SEGWIT}?ark={BARK}&ark={ARK}&amp;amount=0.00010001&lightning=lnbc1",
        f"bitcoin:{SEGWIT}?amount=0.00010001&req-ark={ARK}".upper(),
        f"bitcoin://{ARK}?amount=0.00010001",
    ],
)
def test_uri_pays_its_exact_amount_at_our_operator(uri):
    assert parse(uri) == Destination(ARK, ADDRESS.script, ADDRESS, 10_001)
    assert parse(uri).is_ark


def test_uri_falls_back_to_the_chain_when_it_must_or_is_asked_to():
    assert parse(f"bitcoin:{SEGWIT}?ark={ELSEWHERE}") == Destination(SEGWIT, PAYEE)
    assert not parse(f"bitcoin:{SEGWIT}?ark={ARK}", onchain=True).is_ark
    for text in (ARK, f"bitcoin:?ark={ARK}"):
        assert refusal(parse, text, onchain=True) == "not_onchain_address"


@pytest.mark.rule("FF3")
@pytest.mark.parametrize(
    ("query", "code"),
    [
        *((f"amount={n}", "invalid_amount") for n in ("1abc", "", "1,5", "1e3", "0", "-1", "1sat")),
        ("amount=0.000000001", "invalid_amount"),
        ("amount=1&AMOUNT=2", "invalid_uri"),
        ("req-escrow=1", "unsupported_uri"),
        (f"ark={ARK[:-1]}", "bad_checksum"),
        (f"ark={MAINNET_ARK}", "wrong_network"),
    ],
)
def test_doubtful_uri_is_refused(query, code):
    assert refusal(parse, f"bitcoin:{SEGWIT}?{query}") == code


@pytest.mark.rule("FF5")
@pytest.mark.parametrize(
    ("text", "code"),
    [
        (MAINNET_ARK, "wrong_network"),
        (ELSEWHERE, "wrong_operator"),
        (f"bitcoin:?ark={ELSEWHERE}", "wrong_operator"),
        (BARK, "bark_address"),
        (onchain_address(CHANGE, Network.BITCOIN), "wrong_network"),
        (onchain_address(CHANGE, Network.SIGNET), "wrong_network"),
        (onchain_address(P2PKH, Network.BITCOIN), "wrong_network"),
        (f"bitcoin:{onchain_address(PAYEE, Network.BITCOIN)}?ark={ARK}", "wrong_network"),
    ],
)
def test_other_network_or_operator_is_named(text, code):
    assert refusal(parse, text) == code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (" ", "invalid_address"),
        ("q" * 10_000, "invalid_address"),
        ("bitcoin:?amount=1", "invalid_uri"),
        ("lnbc10u1pabc", "unsupported_destination"),
        ("https://example.org/pay", "unsupported_destination"),
        (ark_text(b"\x01" + OPERATOR + OWNER), "unknown_version"),
        (ark_text(b"\x00" + OPERATOR + OWNER, prefix="tark1x"), "not_ark_address"),
        (ark_text(b"\x00" + OPERATOR + OWNER, bech32m=False), "invalid_address"),
        (ark_text(b"\x00" + OPERATOR + b"\xff" * 32), "invalid_address"),
        (ark_text(b"\x00" + OPERATOR), "invalid_address"),
        (bech32_encode("bcrt", [1, *to_symbols(OWNER)], bech32m=False), "invalid_address"),
        (bech32_encode("bcrt", [0, *to_symbols(bytes(21))], bech32m=False), "invalid_address"),
    ],
    ids=lambda value: value[:24],
)
def test_what_nobody_could_spend_from_is_refused(text, code):
    assert refusal(parse, text) == code


def test_former_operator_key_is_still_payable():
    assert parse(str(ArkAddress.of(Network.REGTEST, HUB, OWNER))).script == ADDRESS.script


def test_label_cannot_drive_a_terminal():
    assert parse(f"bitcoin:{SEGWIT}?message=a%1B%5B2J%0Ab").label == "a [2J b"


@settings(derandomize=True, deadline=None)
@given(st.integers(1, MAX_MONEY), st.sampled_from(["", "Zoë & co?", "a+b=c#100%"]))
def test_written_uri_reads_back(amount, label):
    read = parse(payment_uri(ADDRESS, SEGWIT, amount, label))
    assert (read.ark, read.amount, read.label) == (ADDRESS, amount, label)


def test_uri_holds_only_what_is_given():
    assert payment_uri(onchain=SEGWIT) == f"bitcoin:{SEGWIT}"
    assert payment_uri(ARK, amount=21_000) == f"bitcoin:?amount=0.00021&ark={ARK}"
    assert (refusal(payment_uri), refusal(payment_uri, ARK, amount=0)) == (
        "invalid_uri",
        "invalid_amount",
    )


@pytest.mark.parametrize(
    "uri",
    [
        f"bitcoin:?bcrt={SEGWIT}",
        f"bitcoin:?bcrt={SEGWIT}&bcrt={onchain_address(CHANGE, Network.REGTEST)}".upper(),
        f"bitcoin:{SEGWIT}?bcrt={onchain_address(CHANGE, Network.REGTEST)}",
        f"bitcoin:?req-bcrt={SEGWIT}&ark={ELSEWHERE}&lightning=lnbc1&lightning=lnbc2",
        f"bitcoin:?bc=&bcrt={SEGWIT}&pop=app%3A&unknown=1&unknown=2",
    ],
)
def test_a_segwit_address_may_come_as_a_parameter(uri):
    assert parse(uri) == parse(uri, onchain=True) == Destination(SEGWIT, PAYEE)


@pytest.mark.parametrize("network", [Network.BITCOIN, Network.SIGNET])
def test_the_parameter_is_named_after_the_networks_prefix(network):
    uri = f"bitcoin:?{network.segwit_prefix}={onchain_address(PAYEE, network)}&amount=0.001"
    found = parse_destination(uri, network, [])
    assert (found.script, found.amount) == (PAYEE, 100_000)
    assert refusal(parse, uri) == "wrong_network"


@pytest.mark.parametrize(
    ("query", "code"),
    [
        (f"bc={SEGWIT}", "invalid_uri"),
        (f"bcrt={onchain_address(P2PKH, Network.REGTEST)}", "invalid_uri"),
        (f"bcrt={SEGWIT[:-1]}", "bad_checksum"),
        ("label=a&LABEL=a", "invalid_uri"),
        ("message=&message=b", "invalid_uri"),
        ("pop=app%3A&req-pop=app%3A", "invalid_uri"),
        ("req-pop=app%3A", "unsupported_uri"),
        ("req-lightning=lnbc1", "unsupported_uri"),
    ],
)
def test_what_bip321_forbids_is_refused_beside_a_good_address(query, code):
    assert refusal(parse, f"bitcoin:?ark={ARK}&{query}") == code


def test_other_payment_methods_are_named_when_none_is_usable():
    with pytest.raises(AddressError, match="offers a Lightning offer and a silent payment address"):
        parse("bitcoin:?sp=sp1q&LNO=lno1")
    with pytest.raises(AddressError, match=r"another Ark operator.*offers a Lightning invoice"):
        parse(f"bitcoin:?ark={ELSEWHERE}&lightning=lnbc1")


@pytest.mark.parametrize(
    "key", ["assetid", "assetId", "req-assetid", "amp;assetid", "%61sset_id", "\u200bassetid"]
)
@pytest.mark.parametrize("onchain", [False, True])
def test_a_request_for_an_asset_is_no_request_for_sats(key, onchain):
    uri = f"bitcoin:{SEGWIT}?ark={ARK}&{key}={'ab' * 34}&amount=0.01"
    assert refusal(parse, uri, onchain=onchain) == "asset_request"
