"""Assets ride on coins, and the operator lets no payment or intent forget them."""

import random

import pytest

from arknode.devnet.clock import ManualClock
from arknode.devnet.errors import DevnetError
from arknode.devnet.network import Devnet
from arknode.protocol import assets
from arknode.protocol.assets import AssetGroup, AssetInput, AssetOutput
from arknode.protocol.errors import VerificationError
from arknode.protocol.fees import FeePrograms
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from tests.devnet.client import Client, read, refused, run

GOLD = "ab" * 32 + "0000"


@pytest.fixture
def coin(alice, operator):
    (vtxo,) = operator.grant([alice.output(10_000)], assets={GOLD: 500})
    return alice.coin(vtxo.outpoint, vtxo.amount)


def held(client):
    rows = client.vtxos(spendableOnly="true")
    return [{each["assetId"]: int(each["amount"]) for each in row["assets"]} for row in rows]


def pay(client, coin, payee, *groups):
    packet = [assets.packet_output(groups)] if groups else []
    transfer = client.transfer([coin], [payee.output(coin.amount), *packet])
    client.finalize(transfer, client.submit(transfer))
    return payee.coin(transfer.ark_tx.tx.outpoint(0), coin.amount)


def move(taken, given, name=GOLD, vin=0, vout=0):
    return AssetGroup(name, (AssetInput(vin, taken),), (AssetOutput(vout, given),))


def new(amount, control=None):
    return AssetGroup(None, (), (AssetOutput(0, amount),), control)


def renew(alice, operator, coin):
    packet = assets.carrying_output({1: {GOLD: 500}}, 0)
    part = alice.join([coin], [alice.output(coin.amount), packet])
    (intent,) = operator.queued
    in_leaf = assets.leaf_output(packet, Psbt.from_base64(intent.proof).txid)
    part.offchain = [alice.output(coin.amount), in_leaf]
    return run(part)


def test_a_granted_coin_has_its_assets_from_its_leaf(alice, operator, coin):
    assert held(alice) == [{GOLD: 500}]
    assert assets.output_assets(operator.records.psbt(coin.outpoint.txid).tx, 0) == {GOLD: 500}
    with pytest.raises(DevnetError, match="is not an asset id"):
        operator.grant([alice.output(330)], assets={"gold": 1})


def test_a_stranger_issues_assets_in_a_payment(alice, operator):
    stream = alice.get("/v1/txs")
    vtxo = operator.issue(alice.output(330), 7, 2**64 - 1)
    txid = vtxo.outpoint.txid
    assert held(alice) == [{f"{txid}0000": 7, f"{txid}0100": 2**64 - 1}] and vtxo.preconfirmed
    (event,) = (event for name, event in read(stream) if name == "arkTx")
    assert event["spendableVtxos"][0]["assets"] == alice.vtxos()[0]["assets"]
    with pytest.raises(DevnetError, match="output 0 has 111 assets, exceeds max 110"):
        operator.issue(alice.output(330), *[1] * 111)


def test_a_payment_moves_assets_and_burns_what_it_leaves(alice, bob, coin):
    pay(alice, coin, bob, move(500, 200))
    assert (held(alice), held(bob)) == ([], [{GOLD: 200}])


@pytest.mark.parametrize(
    ("groups", "name", "text"),
    [
        ((), "ASSET_VALIDATION_FAILED", "(33): asset packet not found in tx"),
        ((new(1),), "ASSET_NOT_FOUND", "(34): input 0 owns asset"),
        ((move(499, 499),), "ASSET_INPUT_INVALID", "amount mismatch: 499 != 500"),
        ((move(500, 5), move(1, 1, "cd" * 34)), "ASSET_INPUT_INVALID", "not found in tx input 0"),
        ((move(500, 500, vout=1),), "ASSET_OUTPUT_INVALID", "(36): asset output vout 1 is OP_RET"),
        ((move(500, 501),), "CONTROL_ASSET_INVALID", "does not have a control asset"),
    ],
)
def test_a_payment_must_account_for_its_assets(alice, bob, coin, groups, name, text):
    with refused(name, text):
        pay(alice, coin, bob, *groups)
    assert held(alice) == [{GOLD: 500}]


def test_the_holder_of_a_control_asset_issues_more(alice):
    coin = pay(alice, *alice.granted(1_000), alice, new(1), new(10, control=0))
    control, token = (assets.asset_id(coin.outpoint.txid, group) for group in (0, 1))
    pay(alice, coin, alice, move(1, 1, control), move(10, 99, token))
    assert held(alice) == [{control: 1, token: 99}]


def test_an_extension_must_be_single_worthless_and_well_formed(alice):
    (coin,), packet = alice.granted(1_000), assets.packet_output([new(1)])
    for extra, text in (
        ([packet, packet], "extension outputs"),
        ([TxOut(1, packet.script)], "has non-zero value (1)"),
        ([assets.extension_output({0: b"\x00"})], "extension output: the asset packet has no"),
    ):
        outputs = [alice.output(1_000 - extra[0].amount), *extra]
        with refused("MALFORMED_ARK_TX", text):
            alice.submit(alice.transfer([coin], outputs))
        with refused(f"INVALID_INTENT_{'PROOF' if 'packet' in text else 'PSBT'}", text):
            alice.register([coin], outputs)


def test_an_intent_must_account_for_its_assets_and_issue_none(alice, coin):
    with refused("ASSET_VALIDATION_FAILED", "asset packet not found in tx"):
        alice.register([coin], [alice.output(10_000)])
    packet = assets.packet_output([move(500, 500, vin=1), new(1)])
    with refused("INVALID_INTENT_PROOF", "intent contains asset issuance"):
        alice.register([coin], [alice.output(10_000), packet])


def test_a_batch_copies_the_packet_into_the_leaf_and_charges_nothing_for_it(alice, operator, coin):
    operator.configure(fees=FeePrograms(offchain_output="amount == 0.0 ? 100.0 : 0.0"))
    assert renew(alice, operator, coin).txid
    assert held(alice) == [{GOLD: 500}] and alice.amounts(spentOnly="true") == [10_000]


def test_a_faulty_operator_drops_the_packet(alice, operator, coin):
    operator.faults.drop_asset_packet = True
    with pytest.raises(VerificationError):
        renew(alice, operator, coin)


def test_assets_outlive_a_restart(tmp_path):
    clock = ManualClock()
    with Devnet(tmp_path, clock, random.Random(1)) as devnet:
        vtxo = devnet.operator.issue(Client(devnet, "alice").output(330), 2**64 - 1)
    with Devnet(tmp_path, clock, random.Random(2)) as devnet:
        assert held(Client(devnet, "alice")) == [vtxo.assets]
        assert devnet.operator.records.assets.keys() == vtxo.assets.keys()
