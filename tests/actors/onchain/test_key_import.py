import logging

import pytest
from embit import ec, script

from arknode import FeeTooHigh, InvalidInput, Refused
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from arknode.protocol.onchain import Coin
from arknode.protocol.private_key import PrivateKey
from tests.actors.onchain.scenes import PAYEE, fund_key, mine, paper_key
from tests.books import assert_at_rest, paid_onchain

pytestmark = pytest.mark.rule("G9")


def test_scripts_are_those_that_another_wallet_derives():
    key = ec.PrivateKey.from_wif(paper_key())
    public = key.get_public_key()
    kinds = script.p2pkh, script.p2wpkh, lambda k: script.p2sh(script.p2wpkh(k)), script.p2tr
    expected = tuple(kind(public).data for kind in kinds)
    assert PrivateKey.from_wif(paper_key(), Network.REGTEST).scripts == expected


@pytest.mark.parametrize("compressed", [True, False])
def test_coins_of_every_kind_move_to_our_key_and_the_secret_stays_out(
    world, alice, caplog, compressed
):
    caplog.set_level(logging.DEBUG)
    wif = paper_key(compressed=compressed)
    amount = fund_key(alice, wif, 20_000)
    operation = alice.import_key(f" {wif}\n", label="paper")
    operation.wait()
    for _ in range(2):  # While it is unconfirmed, and after.
        with pytest.raises(Refused) as caught:
            alice.import_key(wif)
        assert caught.value.code == "already_imported"
        mine(alice)
    movement = operation.result(0)
    assert movement.amount == alice.balance().onchain == amount - movement.fee
    assert [(m.kind, m.amount) for m in alice.history()] == [
        ("sweep", -movement.fee),
        ("import", amount),
    ]
    alice.sweep(PAYEE).wait()
    assert paid_onchain(world, PAYEE) > 0
    private = PrivateKey.from_wif(wif, Network.REGTEST)
    written = b"".join(path.read_bytes() for path in alice.directory.rglob("*") if path.is_file())
    written += f"{caplog.text} {private!r}".encode()
    for form in (wif, private.secret.hex(), repr(private.secret)):
        assert form.encode() not in written
    assert private.secret not in written


def test_bad_key_is_refused_without_being_repeated(world, alice):
    good = paper_key()
    for code, wif in [
        ("invalid_key", good[:-1]),
        ("invalid_key", good[:-1] + ("1" if good[-1] != "1" else "2")),
        ("invalid_key", "é" * 52),
        ("wrong_network", paper_key(version=0x80)),
    ]:
        with pytest.raises(InvalidInput) as caught:
            alice.import_key(wif)
        assert (caught.value.code, wif[5:20] in str(caught.value)) == (code, False)
    with pytest.raises(Refused, match="no confirmed coins"):
        alice.import_key(good)
    fund_key(alice, good, 1_000)
    with pytest.raises(InvalidInput, match="dust"):
        alice.import_key(good, fee_rate=20)
    with pytest.raises(FeeTooHigh):
        alice.import_key(good, max_fee=5)
    assert (alice.history(), alice.balance().total) == ([], 0)


@pytest.mark.rule("G7")
def test_import_fails_if_another_holder_of_the_key_is_quicker(world, alice):
    fund_key(alice, paper_key(), 20_000)
    private = PrivateKey.from_wif(paper_key(), Network.REGTEST)
    (coin,) = world.chain.utxos(private.scripts[0])
    theirs = private.sweep(
        [Coin(coin.outpoint, coin.output)], onchain_script(PAYEE, Network.REGTEST), 1
    )
    operation = alice.import_key(paper_key())
    operation.wait()
    world.chain.mine_block([theirs])
    mine(alice, 6)
    assert (operation.status, alice.balance().total) == ("failed", 0)
    assert "imported" not in [event.kind for event in alice.events()]
    rest = alice.import_key(paper_key())
    rest.wait()
    mine(alice)
    assert alice.balance().total == 60_000 - rest.fee
    assert_at_rest(alice)
