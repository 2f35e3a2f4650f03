"""A host's flow that spends a leaf together with another party, as none of the node's own does."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from arknode.actors.books import transfers
from arknode.actors.flow import Flow
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import Turn
from arknode.actors.scripts import current_lock
from arknode.messages.actions import Action, Kind
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.round import Output
from arknode.messages.transfer import Consent, LeafInput, PeerSigned, Plan, transfer_address
from arknode.protocol import schnorr
from arknode.protocol.closure import Closure
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import tree_of
from arknode.sim.plays import Plays
from arknode.sim.run import POLICY
from arknode.sim.steering.scene import Scene, perform, word

_SATS, _SECRET = 5_000, b"\x07" * 32
_PEER = schnorr.xonly_key(_SECRET)


class _Spender(DurableActor):
    kind = "joint"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        assert isinstance(message, Plan)
        return transfers.start(turn, Action(turn.fresh_id(), Kind.RECEIVE, int(turn.now)), message)


PLAYS = Plays(Flow(actors=lambda policy: [_Spender()]))
PLAYS.update(
    {f"leaf_of_{who}": partial(perform, f"spend_jointly:{who} 5") for who in ("both", "peer")}
)


@word
def spend_jointly(scene: Scene, whose: str) -> None:
    """A stranger's coin goes to the user, by a leaf that names `both` or only the `peer`."""
    process, terms = scene.node.process, scene.user.terms()
    with process.store.read() as view:
        own, checkpoint = (
            current_lock(view, Purpose.VTXO),
            transfers.checkpoint_script(view, POLICY),
        )
    keys = ((own.owner, own.key),) if whose == "both" else ()
    leaf = Closure((*(key for key, _ in keys), _PEER, terms.signer))
    tree = tree_of(leaf, Closure((_PEER,), terms.exit_delay))
    (made,) = scene.world.operator.grant([TxOut(_SATS, tree.output_script)])
    scene.run.funding[made.outpoint] = _SATS
    scene.node.save_recovery_vtxo(made.outpoint, tree.scripts)

    coin = LeafInput(made.outpoint, _SATS, tree.scripts, leaf.script, keys)
    plan = Plan((), (Output(_SATS, own.script),), checkpoint, (coin,))
    built = transfers.build(plan)
    consent = Consent(_PEER, _by_peer(built.ark_tx), _by_peer(transfers.pending_proof(plan)))
    process.ask(_Spender.kind, replace(plan, consents=(consent,)))
    scene.await_phase("transfer", "awaiting_peer")
    process.ask(transfer_address(built.txid), PeerSigned(_PEER, _by_peer(built.checkpoints[0])))


def _by_peer(psbt: Psbt) -> tuple[bytes, ...]:
    return tuple(schnorr.sign(_SECRET, each.digest) for each in psbt.sign_requests([_PEER]))
