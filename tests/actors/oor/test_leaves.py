"""A transfer that spends a leaf of a script which is not the wallet's."""

import hashlib
from dataclasses import replace

import pytest

from arknode import NotFound, Refused
from arknode.actors.books import transfers
from arknode.actors.effects.spending import Witness
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.scripts import current_lock
from arknode.engine.wiring import Extensions
from arknode.messages.actions import Action, Kind
from arknode.messages.codec import record
from arknode.messages.coins import Purpose
from arknode.messages.round import Output
from arknode.messages.transfer import (
    Consent,
    LeafInput,
    PeerSigned,
    Plan,
    TransferCosigned,
    TransferEnded,
    transfer_address,
)
from arknode.protocol import schnorr
from arknode.protocol.address import ArkAddress
from arknode.protocol.closure import Closure
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vtxo_script import tree_of
from arknode.sim.transport import Fault
from arknode.storage.wallet import TERMS
from tests.actors.channels.scenes import assert_sound, audit_each_commit
from tests.probes import losing, requests

SUBMIT, FINALIZE = "/v1/tx/submit", "/v1/tx/finalize"
PREIMAGES = {"right": hashlib.sha256(b"right").digest(), "wrong": hashlib.sha256(b"no").digest()}
HASH_LOCK = b"\xa8\x20" + hashlib.sha256(PREIMAGES["right"]).digest() + b"\x87"
PEER_SECRET = b"\x07" * 32
PEER = schnorr.xonly_key(PEER_SECRET)


@record("test.leaves.preimage")
class Preimage(Witness):
    name: str

    def reveal(self, env):
        return (PREIMAGES[self.name],)


class Spender(DurableActor):
    kind = "spender"

    def __init__(self):
        super().__init__()
        self.heard = []

    def receive(self, turn, message):
        if isinstance(message, Plan):
            blank = Action(turn.fresh_id(), Kind.RECEIVE, int(turn.now))
            return transfers.start(turn, blank, message, watcher=turn.address)
        self.heard.append(message)
        return None


@pytest.fixture
def spender():
    return Spender()


@pytest.fixture
def carol(world, spender):
    node = world.wallet("carol", batch_size=1, extensions=Extensions(actors=[spender]))
    audit_each_commit(node)
    return node


def locked_coin(payer, node, *others, condition=None, witness=None, save=True):
    """Pay 5,000 sat into a contract. Returns the plan by which `node` takes it all."""
    with node.process.store.read() as view:
        terms, own = TERMS.need(view), current_lock(view, Purpose.VTXO)
        checkpoint = transfers.checkpoint_script(view, Policy())
    leaf = Closure((own.owner, *others, terms.signer), condition=condition)
    tree = tree_of(leaf, Closure((PEER,), terms.exit_delay))
    payer.grant(80_000)
    address = ArkAddress.of(payer.network, terms.signer, tree.output_key).encode()
    at = Outpoint(payer.send(address, 5_000).result().outputs[0])
    if save:
        node.save_recovery_vtxo(at, tree.scripts)
    coin = LeafInput(at, 5_000, tree.scripts, leaf.script, ((own.owner, own.key),), witness)
    return Plan((), (Output(5_000, own.script),), checkpoint, (coin,))


def by_peer(psbt):
    return tuple(schnorr.sign(PEER_SECRET, each.digest) for each in psbt.sign_requests([PEER]))


def with_consent(plan):
    ark_tx, proof = transfers.build(plan).ark_tx, transfers.pending_proof(plan)
    return replace(plan, consents=(Consent(PEER, by_peer(ark_tx), by_peer(proof)),))


def start(node, plan):
    return node.operation(node.process.ask("spender", plan).id)


def is_stored(node, secret):
    return secret in (node.process.directory / "store/data.mdb").read_bytes()


@pytest.mark.parametrize("lost", [None, SUBMIT, FINALIZE])
def test_hash_lock_is_spent_and_its_preimage_stored_only_once_shown(
    world, alice, carol, spender, lost
):
    plan = locked_coin(alice, carol, condition=HASH_LOCK, witness=Preimage("right"))
    carol.process.intercept = losing(SUBMIT, Fault.LOSE)
    claim = start(carol, plan)
    world.run(5)
    carol.process.restart()
    assert claim.status == "pending" and not is_stored(carol, PREIMAGES["right"])

    carol.process.intercept = losing(lost, Fault.LOSE_REPLY, times=1) if lost else None
    assert claim.result().amount == carol.balance().spendable == 5_000
    world.settle()
    assert is_stored(carol, PREIMAGES["right"])  # The exit of the new coin needs it.
    assert spender.heard == [TransferEnded(claim.txid)]
    assert carol.recovery_vtxos()[0].spent_by == claim.txid
    carol.send(alice.address(), all=True).result()
    alice.sync()
    assert alice.balance().spendable == 80_000
    assert_sound(alice, carol)


@pytest.mark.parametrize("witness", [Preimage("wrong"), None])
def test_wrong_preimage_fails_the_transfer_and_is_never_sent(world, alice, carol, spender, witness):
    claim = start(carol, locked_coin(alice, carol, condition=HASH_LOCK, witness=witness))
    world.settle()
    assert (claim.status, claim.movement.problem.code) == ("failed", "condition_not_met")
    assert spender.heard == [TransferEnded(claim.txid, claim.movement.problem)]
    assert (requests(carol)[SUBMIT], carol.recovery_vtxos()[0].spent_by) == (0, "")
    assert_sound(carol)


@pytest.mark.rule("O4")
def test_leaf_of_two_parties_waits_for_the_peer_to_sign_the_checkpoint(
    world, alice, carol, spender
):
    plan = with_consent(locked_coin(alice, carol, PEER))
    carol.process.intercept = losing(SUBMIT, Fault.LOSE_REPLY, times=1)
    spend = start(carol, plan)
    assert spend.wait().waiting_for == "the peer to finish the payment"
    carol.process.restart()
    assert list(map(type, spender.heard)) == [TransferCosigned]
    assert requests(carol)[FINALIZE] == 0

    to, (checkpoint,) = transfer_address(spend.txid), transfers.build(plan).checkpoints
    with pytest.raises(Refused, match="does not fit"):
        carol.process.ask(to, PeerSigned(PEER, plan.consents[0].ark_tx))
    carol.process.ask(to, PeerSigned(PEER, by_peer(checkpoint)))
    assert spend.result().amount == carol.balance().spendable == 5_000
    assert_sound(carol)


def test_unsaved_coin_and_consent_to_other_outputs_are_refused(alice, carol):
    plan = with_consent(locked_coin(alice, carol, PEER, save=False))
    with pytest.raises(NotFound, match="not saved"):
        start(carol, plan)
    carol.save_recovery_vtxo(plan.leaves[0].outpoint, plan.leaves[0].tree)
    with pytest.raises(Refused, match="does not fit"):
        start(carol, replace(plan, outputs=(replace(plan.outputs[0], amount=2_500),) * 2))
    assert carol.history() == []
