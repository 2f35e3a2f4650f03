"""Asset packets against the SDK's vectors, and arkd's own fixtures."""

import pytest

from arknode.devnet.operator.assets import check_packet
from arknode.devnet.operator.errors import Refusal
from arknode.protocol import assets
from arknode.protocol.assets import AssetGroup, AssetInput, AssetOutput
from arknode.protocol.errors import DecodeError
from arknode.protocol.tx import Tx, TxOut
from tests.conformance.vectors import each, load, unhex

SDK = "delegation/assets.json"
GROUPS = "delegation/arkd/asset_group_fixtures.json"
METADATA = "delegation/arkd/metadata_fixtures.json"
PACKETS = "delegation/arkd/packet_fixtures.json"
TRANSACTIONS = "delegation/arkd/tx_validation_fixtures.json"
ONE_OUTPUT = "000101000001"  # No inputs, and one unit for output 0.


def moves(case):
    inputs = [AssetInput(i["vin"], int(i["amount"]), i.get("txid")) for i in case.get("inputs", ())]
    outputs = [AssetOutput(o["vout"], int(o["amount"])) for o in case.get("outputs", ())]
    return tuple(inputs), tuple(outputs)


def sdk_group(case):
    control = case["control"] and next(iter(case["control"].values()))
    metadata = tuple((unhex(pair["key"]), unhex(pair["value"])) for pair in case["metadata"])
    return AssetGroup(case["asset_id"], *moves(case), control, metadata)


def arkd_group(case):
    def named(ref):
        return ref and assets.asset_id(ref["txid"], ref["index"])

    control = case.get("controlAsset")
    if control:
        by_group = "groupIndex" in control
        control = control["groupIndex"] if by_group else named(control.get("assetId", control))
    metadata = tuple((m["key"].encode(), m["value"].encode()) for m in case.get("metadata", ()))
    return AssetGroup(named(case.get("assetId")), *moves(case), control, metadata)


def test_an_id_names_the_issuing_transaction_and_group():
    for case in each(SDK, "ids"):
        assert assets.asset_id(case["txid"], case["group"]) == case["asset_id"]
        assert assets.parse_asset_id(case["asset_id"].upper()) == case["asset_id"]


def test_packets_are_written_and_read_as_the_sdk_does():
    for case in each(SDK, "packets"):
        groups = tuple(map(sdk_group, case["groups"]))
        assert assets.encode_packet(groups).hex() == case["packet"], case["name"]
        assert assets.decode_packet(unhex(case["packet"])) == groups
        assert assets.packet_output(groups) == TxOut(0, unhex(case["script"]))


def test_records_of_unknown_types_are_kept():
    case = load(SDK)["with_unknown_packet"]
    records = {record["type"]: unhex(record["data"]) for record in case["packets"]}
    assert assets.read_extension(unhex(case["script"])) == records
    assert assets.extension_output(records).script.hex() == case["script"]
    in_leaf = assets.leaf_output(assets.extension_output(records), "11" * 32)
    assert assets.read_extension(in_leaf.script)[7] == records[7]


def test_an_intent_carries_all_assets_into_its_leaf():
    case, held = load(SDK)["batch_leaf"], {2: {}}
    for group in map(sdk_group, case["groups"]):
        for entry in group.inputs:
            held.setdefault(entry.vin, {})[group.asset_id] = entry.amount
    output = assets.carrying_output(held, 1)
    assert output.script.hex() == case["intent_script"]
    assert assets.leaf_output(output, case["intent_txid"]).script.hex() == case["leaf_script"]
    assert assets.carrying_output({1: {}}, 0) is None


def test_a_payment_gives_its_outputs_their_assets():
    case = load(SDK)["payment"]
    tx, name = Tx.from_hex(case["ark_tx"]["unsigned_tx"]), case["groups"][0]["asset_id"]
    given = [assets.output_assets(tx, vout) for vout in range(4)]
    assert given == [{name: 250}, {name: 750}, {}, {}]
    assert assets.moving_output([{name: 1_000}], given[:2], {}) == tx.outputs[2]
    assert assets.taken_from(tx, 0) == ((name, 1_000),)


def test_an_issuance_is_named_after_its_transaction():
    (case,) = each(TRANSACTIONS, "valid", where=lambda case: case["name"].endswith("by group"))
    old = Tx.from_hex(case["tx"])  # These fixtures frame their packets as arkd no longer does.
    tx = Tx(3, old.inputs, (*old.outputs[:2], assets.extension_output({0: unhex(case["packet"])})))
    given = [assets.output_assets(tx, vout) for vout in range(2)]
    assert given == [{f"{tx.txid}0000": 1}, {f"{tx.txid}0100": 5_000}]


def test_malformed_packets_are_refused():
    texts = [case["packet"] for case in each(SDK, "invalid_packets")]
    texts += [case["script"] for case in each(PACKETS, "invalid", "newPacketFromString")]
    texts += ["01" + c["serializedHex"] for c in each(GROUPS, "invalid", "newAssetGroupFromString")]
    for case in each(METADATA, "invalid", "newMetadataListFromString"):
        texts.append("0104" + case["serializedHex"])
    for text in (text for text in texts if set(text) <= set("0123456789abcdef")):
        with pytest.raises(DecodeError):
            assets.decode_packet(unhex(text))


def test_invalid_groups_are_not_written():
    packets = [case["assets"] for case in each(PACKETS, "invalid", "newPacket")]
    packets += [[case] for case in each(GROUPS, "invalid", "newAssetGroup")]
    for pair in each(METADATA, "invalid", "newMetadata"):
        packets.append([{"outputs": [{"vout": 0, "amount": 1}], "metadata": [pair]}])
    packets += [[{"outputs": [{"vout": v, "amount": n}]}] for v, n in ((0, 2**64), (2**16, 1))]
    for packet in packets:
        with pytest.raises(DecodeError, match="the asset packet"):
            assets.encode_packet([arkd_group(case) for case in packet])


def test_groups_and_packets_are_written_as_arkd_does():
    for case in each(PACKETS, "valid", "newPacket"):
        groups = tuple(map(arkd_group, case["assets"]))
        assert assets.encode_packet(groups).hex() == case["expected"]
        assert assets.decode_packet(unhex(case["expected"])) == groups
    filler = AssetGroup(None, (), (AssetOutput(0, 1),))  # For a control asset to point at.
    for case in each(GROUPS, "valid"):
        data, groups = unhex(f"02{case['serializedHex']}00{ONE_OUTPUT}"), (arkd_group(case), filler)
        assert (assets.encode_packet(groups), assets.decode_packet(data)) == (data, groups)
    for case in each(METADATA, "valid", "newMetadataList"):
        (group,) = assets.decode_packet(unhex(f"0104{case['serializedHex']}{ONE_OUTPUT}"))
        assert group.metadata == arkd_group(case).metadata
        assert assets.decode_metadata(unhex(case["serializedHex"])) == group.metadata


def test_a_leaf_packet_is_made_as_arkd_makes_it():
    for case in each(PACKETS, "valid", "leafTxPacket"):
        output = assets.extension_output({0: unhex(case["script"])})
        records = assets.read_extension(assets.leaf_output(output, case["intentTxid"]).script)
        assert records == {0: unhex(case["expectedLeafTxPacket"])}


def verdict(case):
    packet = assets.decode_packet(unhex(case["packet"])) if "packet" in case else ()
    held = {
        int(vin): {asset["assetId"]: asset["amount"] for asset in carried}
        for vin, carried in case.get("prevouts", {}).items()
    }
    controls = dict.fromkeys(case.get("existingAssets", ()), "") | case.get("controlAssets", {})
    try:
        check_packet(Tx.from_hex(case["tx"]), packet, held, controls)
    except Refusal as refusal:
        return str(refusal)
    return None


def test_the_development_operator_judges_packets_as_arkd_does():
    for case in (*each(TRANSACTIONS, "valid"), *each(TRANSACTIONS, "invalid")):
        expected = case.get("expectedError")
        if case["name"] == "control asset not found":  # Its words are those of a test's database.
            expected = "ASSET_VALIDATION_FAILED (33): no control asset found"
        assert verdict(case) == expected, case["name"]
