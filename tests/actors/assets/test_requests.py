"""URIs, lists and metadata."""

import pytest

from arknode import InvalidInput, NotFound
from arknode.protocol.asset_metadata import Metadata, with_point
from arknode.protocol.asset_requests import parse_list
from arknode.protocol.recipients import RecipientsError
from tests.actors.assets.scenes import MOST, assert_holds, gift, grant
from tests.books import outside_address

A, B = "aa" * 34, "bb" * 34


@pytest.mark.parametrize(
    ("decimals", "units", "written"),
    [("2", 1_250, "12.5"), ("0", 100, "100"), ("", 500, "0.000005"), ("18", MOST, None)],
)
def test_a_uri_places_the_point_as_the_official_wallet_does(
    world, alice, bob, decimals, units, written
):
    asset = gift(world, alice, units, decimals=decimals)
    uri = bob.assets.receive(asset, units, label="order")
    address = bob.addresses(label="order")[0].address
    amount = written or "18.446744073709551615"
    assert uri == f"bitcoin:?ark={address}&assetid={asset}&amount={amount}"
    alice.assets.send(uri, key="k").result()
    assert_holds(world, bob, {asset: units})
    world.operator.stop()
    assert alice.assets.send(uri, key="k").status == "successful"


def test_what_is_asked_for_is_what_is_paid_or_nothing_is(world, alice, bob):
    asset, to = gift(world, alice, 10_000, sats=5_000, decimals="2"), bob.address()
    alice.grant(2_000_000)
    bare, uri = f"bitcoin:?ark={to}", f"bitcoin:?ark={to}&assetid={asset}"
    refused = [
        ("bitcoin_request", f"{bare}&amount=0.01", None, asset),
        ("bitcoin_request", f"{bare}&AMOUNT=1", 1, asset),
        ("bitcoin_request", f"{bare}&lightning=lnbcrt1x", 1, asset),
        ("bitcoin_request", [(to, 1), (f"{bare}&amount=1", 1)], None, asset),
        ("wrong_asset", uri, 1, A),
        ("wrong_asset", to, 1, None),
        ("asset_request", f"{bare}&asset={A}", 1, asset),
        ("invalid_uri", f"{uri}&assetid={A}", 1, None),
        ("invalid_asset_id", f"{bare}&assetid=&amount=1", None, asset),
        ("invalid_asset_id", to, 1, "TKN"),
        ("invalid_address", f"bitcoin:{outside_address()}?assetid={asset}", 1, None),
        ("invalid_amount", f"{uri}&amount=1", 1, None),
        *(("invalid_amount", f"{uri}&amount={n}", None, None) for n in ("0.001", "1e2", "-1", 0)),
        *(("invalid_amount", to, n, asset) for n in (0, -1, MOST + 1, "1.5", "1 sat", 1.0, True)),
    ]
    for code, where, amount, which in refused:
        with pytest.raises(InvalidInput) as caught:
            alice.assets.send(where, amount, asset=which)
        assert (where, amount, caught.value.code) == (where, amount, code)
    for where in (f"{uri}&amount=0.01", [(uri, 1_000)]):
        with pytest.raises(InvalidInput, match="asks for an asset"):
            alice.pay(where)
    alice.assets.send(f"BITCOIN:?ARK={to}&amp;AssetId={asset.upper()}&amount=0", 7).result()
    assert_holds(world, bob, {asset: 7})


def test_decimals_on_the_operators_word_alone_size_no_payment(world, alice, bob):
    grant(world, alice, {A: 10**9}, sats=5_000)
    assert not alice.assets.info(A).verified
    uri = f"bitcoin:?ark={bob.address()}&assetid={A}&amount=1"
    with pytest.raises(InvalidInput, match="not certain"):
        alice.assets.send(uri)
    alice.assets.send(uri, 10**8).result()
    with pytest.raises(NotFound):
        alice.assets.info(B)


def test_metadata_comes_short_and_inert_from_the_issuing_transaction(world, alice, bob):
    name = "\x1b[2J\u202eTether\r\n" + "x" * 500
    asset = gift(world, alice, 5, name=name, ticker="U" * 99, decimals="1e1", icon="http://x")
    held, info = alice.assets.balance(asset), bob.assets.info(asset)
    assert (held.name, held.ticker, held.decimals) == (info.name, "U" * 16, None)
    assert info.name.startswith("[2J Tether x") and len(info.name) <= 64
    assert (info.verified, info.supply) == (True, 5)
    assert bob.assets.balance(asset).name == ""  # Only what is held is stored.
    with pytest.raises(InvalidInput, match="decimals make no sense"):
        bob.assets.receive(asset, 1)
    assert Metadata.of([(b"name", b"\xff\x00"), (b"decimals", b"19")]).uri_decimals is None
    assert [with_point(n, 2) for n in (0, 1_000, -5)] == ["0", "10", "-0.05"]


def test_a_file_must_name_its_asset_on_every_row():
    good = f"Amount,Address,Asset,Label\r\n{MOST},tark1a,{A},rent\r\n\r\n"
    assert parse_list(good.encode("utf-16")) == (A, [("tark1a", MOST, "rent")])
    head = "address,amount,asset\n"
    for text, why in {
        "address,amount\ntark1a,5": "first row",
        "": "first row",
        head: "from 1 to",
        f"{head}tark1a,5,{A}\ntark1b,5,BTC": "row 3: 'BTC' is not an asset id",
        f"{head}tark1a,5,{A}\ntark1b,5,{B}": "second asset",
        f"{head}tark1a,1,000,{A}": "4 cells",
        f"{head}tark1a,1.8E+19,{A}": "whole number",
    }.items():
        with pytest.raises(RecipientsError, match=why):
            parse_list(text.encode())


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_file_is_read_as_a_spreadsheet_saves_it(delimiter):
    text = f"address,amount,asset,label,\ntark1a,5,{A},rent,\ntark1b,7,{A},,\n"
    rows = [("tark1a", 5, "rent"), ("tark1b", 7, "")]
    assert parse_list(text.replace(",", delimiter).encode()) == (A, rows)
