"""A delegate's batches, with an operator that is honest and with one that is not."""

import pytest

from arknode.protocol.ancestry import link_branch
from arknode.protocol.branch import verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from tests.actors.delegate.scenes import HOUR, Owner, outcome, standing
from tests.books import assert_audited


@pytest.mark.rule("D14")
def test_owners_are_renewed_in_one_batch_and_each_can_fetch_its_signed_branch(world):
    delegate = world.delegate(fee=400)
    owners = [Owner(world, delegate, number) for number in (1, 2, 3)]
    requests = [owner.delegates(10_000, 2_000) for owner in owners]
    world.operator.configure(min_intents=3)
    world.advance(HOUR - 60)
    assert {outcome(delegate, request) for request in requests} == {("waiting", "")}

    world.run(120)

    (batch,) = {standing(delegate, request)["commitmentTxid"] for request in requests}
    for owner, request in zip(owners, requests, strict=True):
        assert outcome(delegate, request) == ("renewed", "")
        (coin,), (given,) = owner.unspent(), standing(delegate, request)["branches"]
        commitment = Tx.parse(bytes.fromhex(given["commitmentTx"]))
        nodes = [Psbt.from_base64(text) for text in given["treeTxs"]]
        lifetime, sweeper = Delay.from_api(int(given["batchExpiry"])), owner.terms().forfeit_key
        branch = verify_branch(commitment, nodes, delegate.key, [coin.output], sweeper, lifetime)
        signed = branch.signed({node.txid: node.inputs[0].key_signature for node in nodes})
        assert (commitment.txid, coin.output.amount) == (batch, 11_600)
        assert branch.outpoints == (coin.outpoint,) and nodes[-1].txid == coin.outpoint.txid
        assert len(link_branch(signed, lifetime)) == len(nodes) < 5
        first = Psbt.from_base64(given["connectorTxs"][0])
        assert first.tx.inputs[0].outpoint == commitment.outpoint(1)
    delegate.node.sync()
    assert delegate.node.balance().total == 1_200
    assert_audited(delegate.node)
