from dataclasses import replace

import pytest

from arknode.protocol.closure import Closure
from arknode.protocol.offchain import accept_cosigned, checkpoint_delay
from arknode.protocol.sighash import SIGHASH_NONE
from arknode.protocol.vtxo_script import sweep_script
from tests.protocol.batches import (
    CHECKPOINT_DELAY,
    CHECKPOINT_SCRIPT,
    FORFEIT_KEY,
    OUR_OUTPUT,
    THEIR_OUTPUT,
    coin,
    transfer,
    with_input,
)
from tests.protocol.spending import OPERATOR, OWNER, STRANGER, consensus_accepts, refusal, sign

OURS = transfer([coin(0), coin(1)])
UNSIGNED = [OURS.ark_tx, *OURS.checkpoints]
REPLY = [psbt.signed([OPERATOR], sign) for psbt in UNSIGNED]
EACH_SIGNATURE = pytest.mark.parametrize(("position", "index"), [(0, 0), (0, 1), (1, 0), (2, 0)])


def accept(reply, signers=(OPERATOR,)):
    return accept_cosigned(OURS, reply[0], reply[1:], signers)


def replacing(position, psbt):
    return [*REPLY[:position], psbt, *REPLY[position + 1 :]]


def test_cosigned_payment_is_valid_under_consensus():
    accepted = accept([REPLY[0], REPLY[2], REPLY[1]], [STRANGER, b"\x02" + OPERATOR])
    ark_tx, *checkpoints = (
        psbt.signed([OWNER], sign).finalize() for psbt in (accepted.ark_tx, *accepted.checkpoints)
    )
    assert [txin.outpoint for txin in ark_tx.inputs] == [tx.outpoint(0) for tx in checkpoints]
    assert consensus_accepts(ark_tx, [tx.outputs[0] for tx in checkpoints])
    assert all(consensus_accepts(tx, [OUR_OUTPUT]) for tx in checkpoints)


def test_reply_with_other_transactions_is_refused():
    other = transfer([coin(0), coin(1)], [replace(THEIR_OUTPUT, amount=100_000)]).ark_tx
    extra = transfer([coin(2)]).checkpoints[0]
    for reply in (
        replacing(0, other),
        replacing(1, extra),
        replacing(1, REPLY[2]),
        [*REPLY, extra],
    ):
        assert refusal(accept, reply) == "transfer_mismatch"


@EACH_SIGNATURE
def test_missing_signature_is_refused(position, index):
    reply = replacing(position, with_input(REPLY[position], index, leaf_signatures=()))
    assert refusal(accept, reply) == "missing_signature"


@EACH_SIGNATURE
def test_wrong_signature_is_refused(position, index):
    forged = REPLY[position].signed([OPERATOR], lambda _, digest: sign(STRANGER, digest), [index])
    assert refusal(accept, replacing(position, forged)) == "bad_signature"


def test_signature_over_a_misstated_amount_is_refused():
    lying = with_input(OURS.ark_tx, witness_utxo=THEIR_OUTPUT).signed([OPERATOR], sign)
    assert refusal(accept, replacing(0, lying)) == "bad_signature"


def test_signature_that_leaves_the_outputs_open_is_refused():
    loose = with_input(OURS.ark_tx, sighash_type=SIGHASH_NONE).signed([OPERATOR], sign)
    assert refusal(accept, replacing(0, loose)) == "bad_sighash_type"


def test_reply_proves_nothing_if_no_leaf_names_the_signer():
    assert refusal(accept, REPLY, [STRANGER]) == "missing_signature"


def test_reply_cannot_change_what_we_sign_next():
    exit_leaf = coin().tree.leaf(coin().tree.scripts[1])
    steered = with_input(REPLY[1], sighash_type=SIGHASH_NONE, leaves=(exit_leaf,))
    assert accept(replacing(1, steered)).checkpoints == tuple(REPLY[1:])


def test_unsound_payment_is_not_built():
    assert refusal(transfer, [coin()], [THEIR_OUTPUT]) == "amount_mismatch"
    assert refusal(transfer, [coin(), coin()]) == "duplicate_input"
    assert refusal(transfer, []) == "no_inputs"
    by_exit = replace(coin(), leaf_script=coin().tree.scripts[1])
    assert refusal(transfer, [by_exit]) == "exit_leaf_offchain"


def test_checkpoint_script_must_be_the_forfeit_key_after_a_delay():
    assert checkpoint_delay(CHECKPOINT_SCRIPT, FORFEIT_KEY) == CHECKPOINT_DELAY
    for script in (Closure((FORFEIT_KEY,)).script, sweep_script(STRANGER, CHECKPOINT_DELAY)):
        assert refusal(checkpoint_delay, script, FORFEIT_KEY) == "bad_checkpoint_script"
