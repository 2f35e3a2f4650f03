"""Fetching the ancestry of an output under a script that is not the wallet's."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.ports import Proof
from arknode.messages.errors import Refused
from arknode.messages.operator import IndexedVtxo
from arknode.messages.recovery import TraceCoin, Traced
from arknode.protocol.ancestry import MAX_ANCESTORS


def trace(env: Environment, effect: TraceCoin) -> Traced:
    listed = env.operator.vtxos_at([effect.outpoint])
    if not listed:
        raise Refused(f"the operator does not list {effect.outpoint} yet", "not_funded")
    vtxo = replace(listed[0], outpoint=effect.outpoint, script=effect.script)
    return Traced(vtxo, _TracerWithProof(env, effect.proof).trace(vtxo))


class _TracerWithProof(Tracer):
    """The wallet owns no leaf of the coin alone, so it cannot sign a private indexer's proof."""

    def __init__(self, env: Environment, proof: Proof | None) -> None:
        super().__init__(env)
        self._proof = proof

    def unlock(self, vtxo: IndexedVtxo) -> tuple[list[str], str]:
        if self._proof is None:
            return [], ""
        return self._env.operator.ancestors(vtxo.outpoint, self._proof, MAX_ANCESTORS)
