"""Requests to a delegate, against those that the official SDK sends."""

from dataclasses import replace

import pytest

from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.assets import carrying_output
from arknode.protocol.delegation import (
    DelegateInfo,
    Request,
    build_request,
    complete_forfeit,
    connector_of,
    verify_final_forfeit,
)
from arknode.protocol.delegation_checks import Coin, Conditions, check_request, operator_fee
from arknode.protocol.errors import DecodeError, ProtocolError
from arknode.protocol.fees import FeePrograms
from arknode.protocol.forfeit import Connector
from arknode.protocol.intent import proof_fee
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import LeafSignature, Psbt
from arknode.protocol.tx import TxOut
from tests.conformance import sdk
from tests.conformance.vectors import each, load, unhex

FILE = "delegation/requests.json"
DATA = load(FILE)
NOW, DUST, FORFEIT_SCRIPT = DATA["now"], DATA["dust"], unhex(DATA["forfeit_script"])
SIGNERS = (sdk.key(FILE, "signer"),)
REFUSALS = DATA["refusals"]
CASES = {case["name"]: case for case in each(FILE, "cases")}
cases = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def signer(name):
    secret = sdk.key(FILE, name, "secret")
    return [sdk.key(FILE, name)], lambda key, digest: schnorr.sign(secret, digest, bytes(32))


def spends(case):
    return [sdk.spend({**coin, "leaf_index": 0}) for coin in case["coins"]]


def coins(case):
    return {
        spend.outpoint: Coin(
            spend.output,
            coin["expires_at"],
            swept=coin["swept"],
            assets={asset["asset_id"]: int(asset["amount"]) for asset in coin["assets"]},
        )
        for spend, coin in zip(spends(case), case["coins"], strict=True)
    }


def conditions(case):
    info, fees = DelegateInfo.from_json(case["delegate_info"]), case.get("intent_fee", {})
    programs = FeePrograms(fees.get("offchainInput", ""), "", fees.get("offchainOutput", ""))
    script = ArkAddress.decode(info.address).script
    return Conditions(info.key, info.fee, script, SIGNERS, FORFEIT_SCRIPT, DUST, programs)


def rebuilt(case, **changes):
    theirs = Request.from_json(case["body"])
    arguments = {
        "spends": spends(case),
        "outputs": theirs.outputs,
        "delegate_key": conditions(case).delegate_key,
        "valid_at": theirs.intent.valid_at,
        "forfeit_script": FORFEIT_SCRIPT,
        "dust": DUST,
        "expired": [outpoint for outpoint, coin in coins(case).items() if coin.swept],
    }
    return build_request(**arguments | changes).signed(*signer("alice"))


def refusal(request, held, terms, now=NOW):
    with pytest.raises(ProtocolError) as caught:
        check_request(request, held, terms, now)
    return caught.value.code


@cases
def test_we_sign_what_the_sdk_signs(case):
    ours = rebuilt(case)
    assert (ours.id, ours.message) == (case["proof"]["txid"], case["body"]["intent"]["message"])
    assert [entry.leaf_signatures[0].signature.hex() for entry in ours.proof.inputs] == [
        entry["signature"] for entry in case["proof"]["inputs"]
    ]
    assert [
        (f.tx.hex(), f.inputs[0].leaf_signatures[0].signature.hex()) for f in ours.forfeits
    ] == [(f["partial"]["unsigned_tx"], f["partial"]["signature"]) for f in case["forfeits"]]
    assert Request.from_json(ours.to_json()) == ours
    assert ours.to_json().keys() == case["body"].keys()
    info = DelegateInfo.from_json(case["delegate_info"])
    assert info.to_json() == case["delegate_info"]
    fee = info.fee_output(Network.REGTEST, SIGNERS, DUST)
    assert fee == (ours.outputs[0] if info.fee else None)


@cases
def test_a_delegate_takes_the_sdks_request_unless_it_underpays(case):
    request, held, terms = Request.from_json(case["body"]), coins(case), conditions(case)
    required = operator_fee(terms.fees, [*held.values()], request.outputs, request.intent.valid_at)
    assert required == case["operator_fee_required"]
    assert proof_fee(request.proof) == case["operator_fee_paid"]
    if case["name"] == "sdk_underpays_output_fee":
        assert refusal(request, held, terms) == "operator_fee_too_low"
    else:
        check_request(request, held, terms, NOW)


@cases
def test_a_forfeit_is_completed_with_any_connector_and_proves_only_that_one(case):
    request = Request.from_json(case["body"])
    for given in case["forfeits"]:
        partial, done = request.forfeit_of(request.outpoints[given["coin"]]), given["completed"]
        at = done["connector"]
        connector = Connector(Outpoint.of(at["txid"], at["vout"]), sdk.output(at))
        unsigned = complete_forfeit(partial, connector)
        final = unsigned.signed(*signer("delegate"), [0])
        assert final.tx.hex() == done["unsigned_tx"]
        assert [i.hex() for i in final.signed(*signer("signer"), [0]).witness(0)] == done["witness"]
        theirs = Psbt.from_base64(done["psbt"])
        assert connector_of(theirs) == connector
        verify_final_forfeit(theirs, partial, connector, SIGNERS)
        other = replace(connector, outpoint=Outpoint.of("11" * 32, 0))
        with pytest.raises(ProtocolError, match="not the delegated forfeit"):
            verify_final_forfeit(theirs, partial, other, SIGNERS)
        with pytest.raises(ProtocolError, match="lacks the signature"):
            verify_final_forfeit(unsigned, partial, connector, SIGNERS)
        with pytest.raises(ProtocolError, match="connector of 331"):
            complete_forfeit(partial, replace(connector, output=TxOut(331, b"\x51")))


CODES = {
    "no_valid_at": "no_valid_at",
    "other_cosigner": "wrong_cosigner",
    "fee_too_low": "delegate_fee_too_low",
    "message_not_signed": "proof_wrong_message",
    "forfeit_sighash_all": "bad_sighash_type",
    "forfeit_on_owner_leaf": "no_delegate_leaf",
    "forfeit_without_connector_value": "forfeit_mismatch",
    "forfeit_pays_elsewhere": "forfeit_mismatch",
    "forfeit_missing": "forfeit_missing",
    "forfeit_of_foreign_coin": "forfeit_unexpected",
    "forfeit_misstates_amount": "forfeit_mismatch",
}
SOUND = {**REFUSALS, "coins": REFUSALS["coins"][:1], "body": REFUSALS["sound"]}


@pytest.mark.rule("D13")
def test_each_unsound_request_is_refused_for_its_own_fault():
    held, terms = coins(REFUSALS), conditions(REFUSALS)
    check_request(Request.from_json(REFUSALS["sound"]), held, terms, NOW)
    found = {
        case["name"]: refusal(Request.from_json(case["body"]), held, terms)
        for case in REFUSALS["cases"]
    }
    assert found == CODES


@pytest.mark.rule("D13")
@pytest.mark.parametrize(
    ("change", "code"),
    [
        (None, "coin_unknown"),
        ({"spent": True}, "coin_spent"),
        ({"unrolled": True}, "coin_unrolled"),
        ({"expires_at": NOW + 1}, "valid_after_expiry"),
        ({"output": TxOut(25_001, spends(SOUND)[0].output.script)}, "proof_wrong_coin"),
        ({"assets": {"ab" * 34: 1}}, "assets_unaccounted"),
    ],
)
def test_the_indexers_word_on_the_coin_decides(change, code):
    held = {at: replace(coin, **change) for at, coin in coins(SOUND).items() if change}
    assert refusal(Request.from_json(SOUND["body"]), held, conditions(SOUND)) == code


def test_what_the_operator_would_refuse_is_refused():
    held, terms, sound = coins(SOUND), conditions(SOUND), rebuilt(SOUND)
    fee, coin = sound.outputs
    assert refusal(sound, held, replace(terms, dust=DUST + 1)) == "forfeit_mismatch"
    assert refusal(sound, held, replace(terms, max_vtxo=1_000)) == "bad_output"
    assert refusal(rebuilt(SOUND, expire_at=NOW + 5), held, terms) == "intent_expired"
    for outputs, code in (
        ([fee, replace(coin, amount=DUST - 1)], "bad_output"),
        ([fee, replace(coin, script=FORFEIT_SCRIPT)], "bad_output"),
        ([fee, replace(coin, amount=25_000)], "unbalanced"),
        ([fee, coin, carrying_output({1: {"ab" * 34: 1}}, 1)], "assets_unaccounted"),
    ):
        assert refusal(rebuilt(SOUND, outputs=outputs), held, terms) == code
    (forfeit,) = sound.forfeits
    entry = forfeit.inputs[0]
    stray = LeafSignature(SIGNERS[0], entry.leaf.hash, bytes(64))
    extra = forfeit.with_inputs(
        {0: replace(entry, leaf_signatures=(*entry.leaf_signatures, stray))}
    )
    assert refusal(replace(sound, forfeits=(extra,)), held, terms) == "bad_sighash_type"
    assert refusal(replace(sound, forfeits=(forfeit, forfeit)), held, terms) == "forfeit_unexpected"


def test_a_coin_that_has_expired_needs_no_forfeit():
    bare, later = replace(rebuilt(SOUND), forfeits=()), SOUND["coins"][0]["expires_at"] + 1
    check_request(bare, coins(SOUND), conditions(SOUND), later)
    assert refusal(bare, coins(SOUND), conditions(SOUND)) == "forfeit_missing"


def test_camel_case_names_are_read():
    body = SOUND["body"]
    camel = {"intent": body["intent"], "forfeitTxs": body["forfeit_txs"], "rejectReplace": True}
    assert Request.from_json(camel) == replace(Request.from_json(body), reject_replace=True)


@pytest.mark.parametrize(
    "change",
    [
        {"intent": None},
        {"intent": {**SOUND["body"]["intent"], "message": "{}"}},
        {"intent": {**SOUND["body"]["intent"], "proof": SOUND["body"]["forfeit_txs"][0]}},
        {"forfeit_txs": "x"},
        {"forfeit_txs": [7]},
        {"forfeit_txs": [SOUND["body"]["intent"]["proof"]]},
        {"forfeit_txs": SOUND["body"]["forfeit_txs"] * 257},
        {"reject_replace": "no"},
    ],
)
def test_a_malformed_body_does_not_parse(change):
    with pytest.raises(DecodeError):
        Request.from_json(SOUND["body"] | change)


def test_a_fee_that_cannot_be_paid_here_is_refused():
    info = DelegateInfo.from_json(SOUND["delegate_info"])
    for network, signers, dust, why in (
        (Network.REGTEST, SIGNERS, 401, "below the least coin"),
        (Network.REGTEST, [sdk.key(FILE, "bob")], DUST, "another Ark operator"),
        (Network("bitcoin"), SIGNERS, DUST, "bitcoin"),
    ):
        with pytest.raises(ProtocolError, match=why):
            info.fee_output(network, signers, dust)
