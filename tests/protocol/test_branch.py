"""Each thing that an operator can get wrong in a batch, and the check that stops the signing."""

from dataclasses import replace

import pytest

from arknode.protocol.branch import (
    MAX_TREE_DEPTH,
    check_commitment,
    deposit_psbt,
    is_relayable,
    verify_connectors,
)
from arknode.protocol.delay import Delay
from arknode.protocol.psbt import Psbt
from arknode.protocol.sighash import SIGHASH_ANYONECANPAY, SIGHASH_NONE
from arknode.protocol.tree import TreeLeaf, connector_tree, vtxo_tree
from arknode.protocol.tx import ANCHOR, Tx, TxIn, TxOut
from tests.protocol.batches import (
    CONNECTOR,
    FORFEIT_KEY,
    LIFETIME,
    OPERATOR_COSIGNER,
    OTHERS,
    OUR_OUTPUT,
    OURS,
    THEIR_OUTPUT,
    Batch,
    batch,
    chain_of,
    coin,
    cosign,
    signed_by_all,
    with_input,
    with_tx,
)
from tests.protocol.spending import CHANGE, OWNER, PAYEE, consensus_accepts, outpoint, refusal


@pytest.mark.parametrize(("users", "depth"), [(1, 1), (2, 2), (3, 3), (5, 4)])
def test_signed_branch_is_valid_under_consensus(users, depth):
    round_ = batch(users)
    branch = round_.branch(nodes=round_.nodes[::-1] + round_.path)
    txs = branch.signed({step.tx.txid: cosign(step) for step in branch.steps})
    assert (len(txs), branch.outpoints) == (depth, (txs[-1].outpoint(0),))
    for parent, tx in zip((round_.commitment, *txs), txs, strict=False):
        assert consensus_accepts(tx, [parent.output(tx.inputs[0].outpoint.vout)])


@pytest.mark.rule("FF11")
def test_tree_of_another_commitment_or_output_is_refused():
    assert refusal(batch().branch, nodes=batch(funding=1).nodes) == "foreign_tree"
    twice = replace(batch().commitment, outputs=(batch(1).commitment.outputs[0],) * 2)
    root = with_tx(batch(1).nodes[0], inputs=(TxIn(twice.outpoint(1)),))
    assert refusal(Batch(twice, [root], []).branch) == "foreign_tree"
    assert refusal(Batch(replace(twice, outputs=()), [root], []).branch) == "foreign_tree"


def test_gap_or_fork_in_the_path_is_refused():
    root, middle, leaf = batch().path
    rival = with_tx(leaf, outputs=(replace(THEIR_OUTPUT, amount=50_000), ANCHOR))
    for nodes in ([root, leaf], [middle, leaf], [root, middle, rival, leaf], []):
        assert refusal(batch().branch, nodes=nodes) == "foreign_tree"


def test_node_above_us_that_others_can_sign_alone_is_refused():
    root, *rest = batch().path
    without_us = with_input(root, cosigners=(OPERATOR_COSIGNER, *OTHERS[:3]))
    assert refusal(batch().branch, nodes=[without_us, *rest]) == "foreign_tree"


def test_batch_output_that_the_operator_owns_is_refused():
    honest = batch(1)
    stolen = replace(honest.commitment, outputs=(TxOut(OUR_OUTPUT.amount, CHANGE),))
    root = with_tx(honest.nodes[0], inputs=(TxIn(stolen.outpoint(0)),))
    assert refusal(Batch(stolen, [root], []).branch) == "tree_key_mismatch"


def test_inner_output_that_the_operator_owns_is_refused():
    root, leaf = batch(2).path
    root = with_tx(root, outputs=(TxOut(OUR_OUTPUT.amount, CHANGE), *root.tx.outputs[1:]))
    leaf = with_tx(leaf, inputs=(TxIn(root.tx.outpoint(0)),))
    assert refusal(batch(2).branch, nodes=[root, leaf]) == "tree_key_mismatch"


def test_tree_that_expires_at_another_time_than_announced_is_refused():
    assert refusal(batch().branch, lifetime=Delay.at_least(10**6)) == "tree_key_mismatch"


def test_cosigner_that_is_no_key_is_refused():
    leaf = with_input(batch(1).nodes[0], cosigners=(OURS, b"\x02" + b"\xff" * 32))
    assert refusal(batch(1).branch, nodes=[leaf]) == "invalid_key"


def leaf_faults():
    (txin,) = batch().path[-1].tx.inputs
    return [
        ({"version": 2}, "unpublishable"),
        ({"locktime": 1}, "unpublishable"),
        ({"inputs": (replace(txin, sequence=0xFFFF),)}, "unpublishable"),
        ({"inputs": (txin, TxIn(outpoint(7)))}, "unpublishable"),
        ({"outputs": (OUR_OUTPUT,)}, "unpublishable"),
        ({"outputs": (ANCHOR, OUR_OUTPUT)}, "unpublishable"),
        ({"outputs": (OUR_OUTPUT, ANCHOR, ANCHOR)}, "unpublishable"),
        ({"outputs": (OUR_OUTPUT, TxOut(0, b"\x6a" * 9_875), ANCHOR)}, "unpublishable"),
        ({"outputs": (OUR_OUTPUT, THEIR_OUTPUT, ANCHOR)}, "amount_mismatch"),
        ({"outputs": (replace(OUR_OUTPUT, amount=49_999), ANCHOR)}, "amount_mismatch"),
        ({"outputs": (TxOut(50_000, CHANGE), ANCHOR)}, "output_missing"),
        (
            {"outputs": (replace(OUR_OUTPUT, amount=49_000), TxOut(1_000, CHANGE), ANCHOR)},
            "output_missing",
        ),
    ]


@pytest.mark.parametrize(("changes", "code"), leaf_faults())
def test_leaf_that_could_not_be_published_or_pays_less_is_refused(changes, code):
    *above, leaf = batch().path
    assert refusal(batch().branch, nodes=[*above, with_tx(leaf, **changes)]) == code


def test_equal_outputs_are_each_matched_once():
    twice = (OUR_OUTPUT, OUR_OUTPUT)
    assert refusal(batch().branch, twice) == "output_missing"
    assert [at.vout for at in batch(outputs=twice).branch(twice).outpoints] == [0, 1]


def test_output_that_the_tree_spends_again_is_not_ours():
    assert refusal(batch().branch, [batch().path[0].tx.outputs[0]]) == "output_missing"


def test_path_too_long_to_exit_is_refused():
    assert batch().branch((), chain_of(batch().commitment, MAX_TREE_DEPTH)).steps
    nodes = chain_of(batch().commitment, MAX_TREE_DEPTH + 1)
    assert refusal(batch().branch, (), nodes) == "tree_too_deep"


def test_neighbour_that_only_leaves_does_not_fail_the_batch():
    leaves = [
        TreeLeaf((OUR_OUTPUT,), (OURS, OPERATOR_COSIGNER)),
        TreeLeaf((), (OPERATOR_COSIGNER,)),
    ]
    tree = vtxo_tree(leaves, FORFEIT_KEY, LIFETIME)
    commitment = Tx(2, (TxIn(outpoint(0)),), (tree.output,))
    nodes = [node.psbt for node in tree.nodes(commitment.outpoint(0))]
    steps = Batch(commitment, nodes, []).branch().steps
    assert [is_relayable(step.tx) for step in steps] == [False, True]


@pytest.mark.parametrize("position", range(3))
def test_every_node_needs_a_valid_final_signature(position):
    branch = batch().branch()
    signatures = {step.tx.txid: cosign(step) for step in branch.steps}
    txid, other = branch.steps[position].tx.txid, branch.steps[position - 1].tx.txid
    for wrong in (signatures[other], b"", signatures[txid] + b"\x02"):
        assert refusal(branch.signed, signatures | {txid: wrong}) == "tree_signature_invalid"
    del signatures[txid]
    assert refusal(branch.signed, signatures) == "tree_signature_missing"


@pytest.mark.rule("FF11")
def test_commitment_must_hold_our_deposits_and_each_onchain_output():
    paid = TxOut(9_000, PAYEE)
    commitment = Tx(2, (TxIn(outpoint(0)),), (THEIR_OUTPUT, paid))
    check_commitment(commitment, [outpoint(0)], [paid])
    assert refusal(check_commitment, commitment, [outpoint(1)], []) == "deposit_missing"
    for wanted in ([paid, paid], [TxOut(9_001, PAYEE)], [TxOut(9_000, CHANGE)]):
        assert refusal(check_commitment, commitment, [], wanted) == "onchain_output_missing"


def funded_by(*spent):
    inputs = tuple(TxIn(outpoint(vout)) for vout in range(len(spent)))
    return Psbt.of(Tx(2, inputs, (THEIR_OUTPUT,)), spent)


def test_only_this_intents_deposit_is_signed_and_on_our_own_terms():
    theirs = funded_by(OUR_OUTPUT, replace(OUR_OUTPUT, amount=1))
    theirs = theirs.with_inputs({0: coin(0).psbt_input()})
    theirs = with_input(theirs, 1, sighash_type=SIGHASH_NONE | SIGHASH_ANYONECANPAY)
    psbt, indexes = deposit_psbt(theirs, [coin(1)])
    (request,) = psbt.sign_requests([OWNER], indexes)
    assert (request.index, request.sighash_type) == (1, 0)
    assert consensus_accepts(signed_by_all(psbt).finalize(), [OUR_OUTPUT, OUR_OUTPUT])
    assert refusal(deposit_psbt, theirs, [coin(2)]) == "deposit_missing"


@pytest.mark.parametrize("script", [b"\xa9\x14" + bytes(20) + b"\x87", b"\x51"])
def test_deposit_is_not_signed_into_a_commitment_whose_txid_can_change(script):
    theirs = funded_by(OUR_OUTPUT, TxOut(9_000, script))
    assert refusal(deposit_psbt, theirs, [coin(0)]) == "malleable_commitment"


def assigned(nodes):
    return {outpoint(vout): node.txid for vout, node in enumerate(nodes)}


def test_each_vtxo_gets_its_own_connector():
    _, *leaves = nodes = batch().connectors
    found = verify_connectors(batch().commitment, nodes, assigned(leaves))
    assert [(c.outpoint, c.output) for c in found.values()] == [
        (leaf.tx.outpoint(0), CONNECTOR) for leaf in leaves
    ]


def test_connector_that_could_exist_without_this_commitment_or_is_shared_is_refused():
    root, first, second = batch().connectors
    foreign = batch(funding=1).connectors
    for nodes, leaves in [
        (foreign, foreign[1:]),
        ([root, first, second], foreign[1:]),
        ([first, second], [first]),
        (batch().path, batch().path[-1:]),
        ([root, first, second], [first, first]),
    ]:
        code = refusal(verify_connectors, batch().commitment, nodes, assigned(leaves))
        assert code == "foreign_connector"


def test_connector_without_an_output_is_refused():
    root, leaf, _ = batch().connectors
    leaf = with_tx(leaf, outputs=())
    code = refusal(verify_connectors, batch().commitment, [root, leaf], assigned([leaf]))
    assert code == "unpublishable"


@pytest.mark.parametrize(("count", "nodes"), [(1, 1), (4, 5), (5, 7), (16, 21)])
def test_connector_tree_branches_by_four(count, nodes):
    tree = connector_tree(count, CONNECTOR, OURS)
    assert (tree.output.amount, len(tree.nodes(outpoint(0)))) == (330 * count, nodes)
