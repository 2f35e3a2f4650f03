"""Notes and the proofs that redeem them, against the official SDK's."""

import pytest

from arknode.protocol.errors import DecodeError
from arknode.protocol.intent import assemble_proof, verify_proof
from arknode.protocol.note import Note
from arknode.protocol.psbt import Psbt
from arknode.protocol.sighash import SIGHASH_ALL
from tests.conformance import sdk
from tests.conformance.vectors import each, unhex

FILE = "delegation/notes.json"
NOTES = each(FILE, "notes")


@pytest.mark.parametrize("case", NOTES, ids=lambda case: str(case["amount"]))
def test_a_note_is_the_coin_that_the_sdk_makes_of_it(case):
    note = Note.decode(case["text"])
    assert note == Note(unhex(case["preimage"]), case["amount"])
    assert note.encode() == case["text"]
    assert Note.decode(f" my-wallet://{case['text']}\r\n") == note
    txin, entry = note.proof_input()
    assert txin.outpoint == f"{case['txid']}:{case['vout']}"
    found = entry.leaf.script, entry.leaf.control_block, entry.witness_utxo.script
    assert found == tuple(unhex(case[name]) for name in ("tapscript", "control_block", "pk_script"))
    assert repr(note) == f"Note(amount={case['amount']})"


@pytest.mark.parametrize("case", each(FILE, "invalid"), ids=lambda case: case["name"])
def test_a_malformed_note_is_refused_and_not_quoted(case):
    with pytest.raises(DecodeError) as caught:
        Note.decode(case["text"])
    assert caught.value.code == "invalid_note"
    assert NOTES[0]["text"][7:15] not in str(caught.value)


@pytest.mark.parametrize("case", each(FILE, "redemptions"), ids=lambda case: case["name"])
def test_we_build_the_sdks_proof(case):
    inputs = [Note.decode(NOTES[index]["text"]).proof_input() for index in case["notes"]]
    coins = [sdk.spend({**coin, "leaf_index": 0}) for coin in case["coins"]]
    inputs += [(coin.txin, coin.psbt_input(SIGHASH_ALL)) for coin in coins]
    message, expected = case["message_text"], case["proof"]
    ours = assemble_proof(message, inputs, list(map(sdk.output, expected["outputs"])))
    theirs = Psbt.from_base64(expected["psbt"])
    assert (ours.tx, ours.spent) == (theirs.tx, theirs.spent)
    assert [e.condition for e in ours.inputs[1:]] == [e.condition for e in theirs.inputs[1:]]
    assert [request.digest.hex() for request in ours.sign_requests([sdk.key(FILE, "alice")])] == [
        entry["sighash"] for entry in expected["inputs"]
    ]
    verify_proof(theirs, message, [sdk.key(FILE, "signer")])
