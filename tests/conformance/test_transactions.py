"""Forfeits, off-chain payments and batch trees, against the official SDK and arkd."""

from arknode.protocol import musig, schnorr
from arknode.protocol.address import onchain_script
from arknode.protocol.branch import verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.forfeit import Connector, build_forfeit, verify_forfeit
from arknode.protocol.network import Network
from arknode.protocol.offchain import accept_cosigned, build_transfer, checkpoint_delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import p2tr
from arknode.protocol.tree import TreeLeaf, vtxo_tree
from arknode.protocol.tx import TxOut, total
from arknode.protocol.vtxo_script import sweep_script
from tests.conformance import sdk
from tests.conformance.stored_nonce import stored_nonce
from tests.conformance.vectors import each, load, unhex
from tests.protocol import batches
from tests.protocol.spending import outpoint

FORFEITS, PAYMENTS, BATCH = "sdk/forfeits.json", "sdk/offchain_txs.json", "sdk/batch_tree.json"


def test_forfeits_are_the_sdks():
    script = onchain_script(load(FORFEITS)["forfeit_address"], Network.REGTEST)
    assert script == unhex(load(FORFEITS)["forfeit_script"])
    for case in each(FORFEITS, "cases"):
        vtxo, given = sdk.spend(case["vtxo"]), case["connector"]
        connector = Connector(Outpoint.of(given["txid"], given["vout"]), sdk.output(given))
        signed = sdk.assert_same(FORFEITS, build_forfeit(vtxo, connector, script), case["forfeit"])
        signers = [sdk.key(FORFEITS, "signer")]
        assert verify_forfeit(signed, vtxo.outpoint, vtxo.output, connector, script, signers) == 0


def test_payments_are_the_sdks():
    script, forfeit_key = (
        unhex(load(PAYMENTS)["checkpoint_tapscript"]),
        sdk.key(PAYMENTS, "forfeit"),
    )
    assert sweep_script(forfeit_key, checkpoint_delay(script, forfeit_key)) == script
    for case in each(PAYMENTS, "cases"):
        spends, outputs = map(sdk.spend, case["inputs"]), map(sdk.output, case["outputs"])
        ours = build_transfer(list(spends), list(outputs), script)
        ark_tx = sdk.assert_same(PAYMENTS, ours.ark_tx, case["ark_tx"])
        pairs = zip(ours.checkpoints, case["checkpoints"], strict=True)
        checkpoints = [sdk.assert_same(PAYMENTS, mine, theirs) for mine, theirs in pairs]
        accepted = accept_cosigned(ours, ark_tx, checkpoints, [sdk.key(PAYMENTS, "signer")])
        assert accepted.txid == case["ark_tx"]["txid"]


def test_tree_is_built_as_published():
    data = load(BATCH)
    operator = unhex(data["operator_cosigner"])
    leaves = [
        TreeLeaf(tuple(map(sdk.output, user["outputs"])), (unhex(user["cosigner"]), operator))
        for user in data["receivers"]
    ]
    tree = vtxo_tree(leaves, sdk.key(BATCH, "forfeit"), Delay.from_api(data["batch_expiry"]))
    commitment = Psbt.from_base64(data["commitment_psbt"]).tx
    assert (commitment.txid, commitment.outputs[0]) == (data["commitment_txid"], tree.output)
    built = {node.psbt.txid: node.children for node in tree.nodes(commitment.outpoint(0))}
    assert built == {
        node["txid"]: {int(vout): txid for vout, txid in node["children"].items()}
        for node in data["nodes"]
    }


def test_each_user_verifies_and_signs_its_branch_as_published():
    data = load(BATCH)
    commitment = Psbt.from_base64(data["commitment_psbt"]).tx
    nodes = {node["txid"]: node for node in data["nodes"]}
    psbts = [Psbt.from_base64(node["tx"]) for node in data["nodes"]]
    terms = sdk.key(BATCH, "forfeit"), Delay.from_api(data["batch_expiry"])
    for user in each(BATCH, "receivers"):
        outputs = list(map(sdk.output, user["outputs"]))
        branch = verify_branch(commitment, psbts, unhex(user["cosigner"]), outputs, *terms)
        assert branch.merkle_root == unhex(data["sweep_root"])
        for step in branch.steps:
            node = nodes[step.tx.txid]
            parts = {part["key"]: part for part in node["cosigners"]}
            nonce = musig.aggregate_nonces([unhex(p["public_nonce"]) for p in parts.values()])
            assert (step.digest, nonce) == (unhex(node["sighash"]), unhex(node["aggregate_nonce"]))
            session = musig.Session(branch.group(step), nonce, step.digest)
            mine, secret = parts[user["cosigner"]], data["cosigner_secrets"][user["cosigner"]]
            made = session.sign(
                unhex(secret), stored_nonce(mine["secret_nonce"], mine["public_nonce"])
            )
            assert made == unhex(mine["partial_signature"])
            partials = [unhex(part["partial_signature"]) for part in parts.values()]
            assert session.combine(partials) == unhex(node["signature"])
        signed = branch.signed({txid: unhex(node["signature"]) for txid, node in nodes.items()})
        assert signed[-1].outputs[:-1] == tuple(outputs)


def test_tree_has_a_leaf_for_each_of_arkds_intents():
    # The file's node counts date from a leaf for each output; arkd's own test no longer reads them.
    for case in each("arkd/commitment_builder.json", "buildCommitmentTx", "valid"):
        leaves = [
            TreeLeaf(
                tuple(
                    TxOut(to["amount"], p2tr(schnorr.xonly(unhex(to["pubkey"]))))
                    for to in intent["receivers"]
                ),
                (cosigner,),
            )
            for intent, cosigner in zip(case["intents"], batches.OTHERS, strict=False)
        ]
        tree = vtxo_tree(leaves, batches.FORFEIT_KEY, batches.LIFETIME)
        ends = [node.psbt.tx for node in tree.nodes(outpoint(0)) if not node.children]
        assert len(ends) == case["expectedNumOfLeaves"]
        assert tree.output.amount == sum(total(leaf.outputs) for leaf in leaves)
