"""What a client signs in a batch: intent proofs, tree nodes and forfeits."""

import copy
from dataclasses import replace

import pytest

from arknode.protocol import intent, musig
from arknode.protocol.forfeit import Connector, build_forfeit, verify_forfeit
from arknode.protocol.intent import IntentKind, IntentMessage
from arknode.protocol.tx import ANCHOR, TxIn, TxOut
from tests.protocol.batches import (
    OTHERS,
    OUR_OUTPUT,
    OURS,
    SECRETS,
    THEIR_OUTPUT,
    coin,
    signed_by_all,
    with_input,
    with_tx,
)
from tests.protocol.spending import (
    CHANGE,
    OPERATOR,
    OWNER,
    PAYEE,
    consensus_accepts,
    outpoint,
    refusal,
    sign,
)

MESSAGE = IntentMessage(IntentKind.REGISTER, 200, 100, cosigners=(OURS,))
CONNECTOR = Connector(outpoint(5), TxOut(330, CHANGE))
FORFEIT = build_forfeit(coin(), CONNECTOR, PAYEE)


def test_proof_binds_its_outputs_and_needs_every_owner():
    text = MESSAGE.encode()
    unsigned = intent.build_proof(text, [coin(0), coin(1)], [OUR_OUTPUT])
    proof = unsigned.signed([OWNER], sign)
    intent.verify_proof(proof, text, [OPERATOR])
    assert intent.proof_fee(proof) == 50_000
    diverted = with_tx(proof, outputs=(THEIR_OUTPUT,))
    assert refusal(intent.verify_proof, diverted, text, [OPERATOR]) == "bad_signature"
    partial = unsigned.signed([OWNER], sign, [0, 1])
    assert refusal(intent.verify_proof, partial, text, [OPERATOR]) == "missing_signature"
    assert refusal(intent.proof_fee, with_tx(proof, outputs=(OUR_OUTPUT,) * 3)) == "unbalanced"


def test_message_holds_only_within_its_times():
    assert IntentMessage.decode(MESSAGE.encode()) == MESSAGE
    MESSAGE.check_time(150)
    assert refusal(MESSAGE.check_time, 99) == "intent_not_yet_valid"
    assert refusal(MESSAGE.check_time, 201) == "intent_expired"


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"type":"steal"}', '{"type":"delete","expire_at":"1"}', "[" * 9_000],
    ids=len,
)
def test_malformed_message_is_refused(text):
    assert refusal(IntentMessage.decode, text) == "invalid_intent_message"


def test_nonce_signs_once_and_cannot_be_kept():
    group = musig.taproot_key_agg([OURS, OTHERS[0]], None)
    nonce = musig.Nonce.generate(SECRETS[OURS], group, bytes(32))
    with pytest.raises(TypeError):
        copy.deepcopy(nonce)
    session = musig.Session(group, musig.aggregate_nonces([nonce.public]), bytes(32))
    assert session.verify(OURS, nonce.public, session.sign(SECRETS[OURS], nonce))
    assert refusal(session.sign, SECRETS[OURS], nonce) == "invalid_nonce"


def test_no_nonce_is_made_for_a_group_without_us():
    group = musig.taproot_key_agg(OTHERS[:2], None)
    assert refusal(musig.Nonce.generate, SECRETS[OURS], group, bytes(32)) == "not_a_cosigner"


def test_forfeit_is_valid_with_its_own_connector_only():
    anyones = replace(CONNECTOR, output=TxOut(330, ANCHOR.script))
    psbt = with_input(build_forfeit(coin(), anyones, PAYEE), 1, final_witness=())
    tx = signed_by_all(psbt).finalize()
    assert consensus_accepts(tx, psbt.spent)
    moved = replace(tx, inputs=(tx.inputs[0], TxIn(outpoint(6))))
    assert not consensus_accepts(moved, psbt.spent)


def check(forfeit):
    signed = forfeit.signed([OWNER], sign)
    return verify_forfeit(signed, outpoint(0), OUR_OUTPUT, CONNECTOR, PAYEE, [OPERATOR])


def test_operator_takes_only_the_forfeit_it_expects():
    assert check(FORFEIT) == 0
    assert refusal(check, build_forfeit(coin(1), CONNECTOR, PAYEE)) == "forfeit_wrong_inputs"
    assert refusal(check, build_forfeit(coin(0, 9), CONNECTOR, PAYEE)) == "forfeit_wrong_inputs"
    assert refusal(check, build_forfeit(coin(), CONNECTOR, CHANGE)) == "forfeit_mismatch"
