from functools import partial

import pytest

from arknode import InvalidInput
from arknode.protocol.address import ArkAddress
from arknode.protocol.network import Network
from arknode.protocol.schnorr import public_key
from tests.books import assert_at_rest, outside_address


def elsewhere(address, network=Network.REGTEST):
    """The same key at another operator."""
    stranger = public_key(b"\x07" * 32)
    return ArkAddress.of(network, stranger, ArkAddress.decode(address).script[2:]).encode()


@pytest.fixture
def rich(alice):
    alice.grant(50_000_000)
    return alice


@pytest.mark.rule("FF2")
def test_address_in_capitals_is_paid_and_mixed_case_is_refused(rich, bob):
    to = bob.address()
    rich.send(f"  {to.upper()}\n", 1_000).result()
    with pytest.raises(InvalidInput, match="case"):
        rich.send(to[:20].upper() + to[20:], 1_000)
    bob.sync()
    assert bob.balance().total == 1_000


@pytest.mark.rule("FF3")
def test_uri_pays_its_exact_amount_to_the_usable_address(rich, bob):
    to, amount = bob.address(), "amount=0.00010001"
    for uri in (
        f"BITCOIN:{outside_address()}?{amount}&ark={to}",
        f"bitcoin:?{amount}&ark={to}",
        f"bitcoin:?{amount}&ark={elsewhere(to)}&ark={to}",
    ):
        rich.send(uri).result()
    for query, given in (("amount=1abc", None), (f"{amount}&req-x=1", None), (amount, 10_000)):
        with pytest.raises(InvalidInput):
            rich.send(f"bitcoin:?ark={to}&{query}", given)
    bob.sync()
    assert [movement.amount for movement in bob.history()] == [10_001] * 3


@pytest.mark.rule("FF4")
def test_amounts_are_read_exactly_or_refused(rich):
    to = rich.address()
    for text, sats in (("0.29 BTC", 29_000_000), ("2100 sats", 2_100), (1_000, 1_000)):
        assert rich.send(to, text, dry_run=True).movement.amount == -sats
    for bad in ("1,000", "0,001", "1.5", "1e3", "0", "-5", 0, -5, 1000.0, True, None):
        with pytest.raises(InvalidInput):
            rich.send(to, bad)


@pytest.mark.rule("FF5")
def test_address_of_another_network_operator_or_kind_reserves_nothing(rich):
    to = rich.address()
    for address, named in (
        (elsewhere(to, Network.BITCOIN), "mainnet"),
        (elsewhere(to), "another Ark operator"),
        (outside_address(), "on-chain address"),
    ):
        with pytest.raises(InvalidInput, match=named):
            rich.send(address, 1_000)
    assert_at_rest(rich)


def test_spreadsheet_file_pays_the_same_as_a_clean_one(rich, bob, tmp_path):
    one, two = bob.receive("one"), bob.receive("two")
    clean, saved = tmp_path / "clean.csv", tmp_path / "saved.csv"
    clean.write_text(f"address,amount,label\n{one},1000,rent\n{two},2000,\n")
    saved.write_bytes(
        f"\ufeffADDRESS;Amount;Label\r\n\r\n{one};1000;rent\r\n;;\r\n{two};2000;\r\n".encode()
    )
    paid = [rich.send(rich.read_recipients(path)).result() for path in (clean, saved)]
    assert paid[0].payments == paid[1].payments
    bob.sync()
    assert sorted((m.label, m.amount) for m in bob.history()) == [
        *[("one", 1_000)] * 2,
        *[("two", 2_000)] * 2,
    ]

    saved.write_text(f"address;amount\n{one};1000\n{two};2,000\n")
    with pytest.raises(InvalidInput, match="3"):
        rich.read_recipients(saved)
    with pytest.raises(InvalidInput, match="cannot read"):
        rich.read_recipients(tmp_path / "absent.csv")


def test_dry_run_shows_coins_and_change_and_stores_nothing(rich, bob):
    before = rich.history(), rich.vtxos(), list(rich.events())
    plan = rich.send(bob.address(), 1_000, dry_run=True).movement
    assert (rich.history(), rich.vtxos(), list(rich.events())) == before
    paid = rich.send(bob.address(), 1_000).result()
    assert (plan.inputs, plan.change, plan.txid) == (paid.inputs, 49_999_000, paid.txid)


def test_history_pages_miss_nothing_while_payments_go_on(rich, bob):
    for amount in range(1_000, 1_007):
        rich.send(bob.address(), amount, label="odd" if amount % 2 else None).result()
    seen, cursor = [], None
    while page := rich.history(limit=3, before=cursor, kind="send"):
        seen += [-movement.amount for movement in page]
        cursor = page[-1].cursor
        rich.send(bob.address(), 5_000).result()
    assert seen == list(range(1_006, 999, -1))
    assert [-movement.amount for movement in rich.history(label="odd")] == [1_005, 1_003, 1_001]


def test_every_onchain_payment_reads_a_uri_alike(alice):
    uri = f"bitcoin:{outside_address()}"
    for pay in (alice.send_onchain, alice.spend_onchain, alice.queue_payment):
        for to, amount, why in [
            (uri, None, "how much"),
            (f"{uri}?amount=0.0001", 9_999, "asks for 10000 sat, not 9999"),
            (f"{uri}?label={'x' * 257}", 9_999, "a label is"),
        ]:
            with pytest.raises(InvalidInput, match=why):
                pay(to, amount)
    for pay_all in (partial(alice.offboard, all=True), partial(alice.leave, all=True), alice.sweep):
        with pytest.raises(InvalidInput, match="pays whole coins"):
            pay_all(f"{uri}?amount=0.0001")
