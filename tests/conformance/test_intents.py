"""Intent messages and proofs, against arkd and the official SDK."""

import json

import pytest

from arknode.protocol import intent
from arknode.protocol.errors import ProtocolError
from arknode.protocol.intent import IntentMessage
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.sighash import SIGHASH_ALL
from arknode.protocol.tx import TxIn
from tests.conformance import sdk
from tests.conformance.vectors import each, unhex

SDK, PROOFS, VERIFY = "sdk/intents.json", "arkd/intent_proofs.json", "arkd/intent_verify.json"
# arkd's wording, and the code under which we refuse the same thing.
CODES = {
    "missing inputs": "no_inputs",
    "missing witness utxo": "missing_utxo",
    "missing data": "invalid_outpoint",
    "wrong tx hash": "proof_wrong_message",
    "wrong output index": "proof_wrong_index",
    "at least 2 inputs": "proof_without_inputs",
    "at least 1 output": "proof_without_outputs",
    "invalid sig": "bad_signature",
}


def test_messages_have_arkds_one_spelling():
    for case in each("arkd/intent_messages.json"):
        assert IntentMessage.decode(json.dumps(case["message"])).encode() == case["expected"]


def test_proofs_are_the_sdks():
    for case in each(SDK, "cases"):
        message = IntentMessage.decode(json.dumps(case["message"])).encode()
        assert message == case["message_text"]
        assert intent.message_hash(message) == unhex(case["message_hash"])
        spends = tuple(map(sdk.spend, case["inputs"]))
        outputs = tuple(map(sdk.output, case["outputs"]))
        proof = intent.build_proof(message, spends, outputs)
        assert proof.tx.inputs[0].outpoint.txid == case["to_spend_txid"]
        signed = sdk.assert_same(SDK, proof, case["proof"])
        intent.verify_proof(signed, message, [sdk.key(SDK, "signer")])
        assert (intent.proof_spends(signed), intent.proof_outputs(signed)) == (spends, outputs)


def assemble(case):
    inputs = []
    for given in case["inputs"]:
        at = Outpoint.of(unhex(given["txid"])[::-1].hex(), given["vout"])
        spent = sdk.output(given["witness_utxo"]) if "witness_utxo" in given else None
        entry = PsbtInput(spent, sighash_type=SIGHASH_ALL)
        inputs.append((TxIn(at, given.get("sequence", 0)), entry))
    outputs = list(map(sdk.output, case.get("outputs") or []))
    return intent.assemble_proof(case.get("message", ""), inputs, outputs)


def verify(case):
    skipped = list(map(unhex, case.get("skip_keys", [])))
    proof = Psbt.from_base64(case["proof"])
    intent.verify_proof(proof, case.get("message", ""), skipped)
    return proof


def test_unsigned_proofs_are_arkds():
    for case in each(PROOFS, "valid"):
        assert assemble(case) == Psbt.from_base64(case["expected"]), case["name"]


def test_proofs_that_arkd_accepts_verify_for_their_message_alone():
    for case in each(VERIFY, "valid"):
        verify(case)
        with pytest.raises(ProtocolError, match="another message"):
            verify(case | {"message": case["message"] + " "})


@pytest.mark.parametrize(("file", "attempt"), [(PROOFS, assemble), (VERIFY, verify)])
def test_what_arkd_refuses_is_refused_for_the_same_reason(file, attempt):
    for case in each(file, "invalid"):
        (code,) = (code for words, code in CODES.items() if words in case["expected_error"])
        if case["name"] == "zero_inputs":
            code = "malformed"  # A count of zero reads as the segwit marker, so it fails earlier.
        with pytest.raises(ProtocolError) as caught:
            attempt(case)
        assert caught.value.code == code, case["name"]
