"""Judging the indexer's claims, by signatures and by the chain."""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.oor.spends import explain_spend
from arknode.actors.runtime.outbox import Emit
from arknode.messages.errors import ArknodeError
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import Check, Checked, Verdict
from arknode.messages.runtime import Problem
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import is_known

BYTES_PER_ANSWER = 1 << 20
"""Once this much ancestry is verified, it is stored before the check goes on."""


def check(env: Environment, effect: Check, _: Emit) -> Checked:
    # A payment's outputs exist only once it is finalized.
    firsts = [Outpoint.of(vtxo.ark_txid, 0) for vtxo in effect.vtxos if vtxo.ark_txid]
    finalized = {output.outpoint.txid for output in env.operator.vtxos_at(firsts)}
    tracer, verdicts, size = Tracer(env), [], 0
    tracer.prefetch([vtxo for vtxo in effect.vtxos if not vtxo.spent])
    forfeited = [v for v in effect.vtxos if v.settled_by and v.outpoint not in effect.past]
    if len(forfeited) > 1:
        with contextlib.suppress(ArknodeError):
            tracer.gather(forfeited[0], (vtxo.spent_by for vtxo in forfeited))
    for vtxo in effect.vtxos:
        verdict = _judge(env, tracer, vtxo, vtxo.outpoint in effect.past, finalized)
        verdicts.append(verdict)
        if verdict.provenance:
            size += sum(len(new.raw) for new in verdict.provenance.ancestors.values())
        if size > BYTES_PER_ANSWER:
            break
    return Checked(tuple(verdicts))


def _judge(
    env: Environment, tracer: Tracer, vtxo: IndexedVtxo, past: bool, finalized: Collection[str]
) -> Verdict:
    with env.store.read() as view:
        known = is_known(view, vtxo.outpoint)
    is_final, provenance = not vtxo.ark_txid or vtxo.ark_txid in finalized, None
    on_chain = False
    try:
        if not known:
            swept = env.chain.spender(vtxo.outpoint) if vtxo.unrolled else None
            spender = swept.txid if swept else ""
            if vtxo.spent and past and is_final:
                spender = vtxo.ark_txid or vtxo.settled_by or vtxo.spent_by
            if spender:  # It came and went before this store knew of it.
                return Verdict(vtxo, spent_by=spender)
            provenance = tracer.trace(vtxo)
        elif vtxo.unrolled and not vtxo.spent:
            taken = env.chain.spender(vtxo.outpoint)
            if taken and taken.block:  # Every way to spend it needs our key.
                return Verdict(vtxo, spent_by=taken.txid)
        on_chain = vtxo.unrolled and env.chain.sighting(vtxo.outpoint.txid) is not None
        if not vtxo.spent:
            return Verdict(vtxo, provenance, on_chain=on_chain)
        spend = explain_spend(env, tracer, vtxo, is_final)
    except (ProtocolError, ArknodeError) as error:
        # A coin that has verifiably arrived is ours until its spend is proven too.
        # If it is on chain, only a sweep can keep it.
        unproven = isinstance(error, ProtocolError)
        return Verdict(vtxo, provenance, problem=Problem.of(error), on_chain=on_chain and unproven)
    if isinstance(spend, str):
        return Verdict(vtxo, provenance, spent_by=spend)
    return Verdict(vtxo, provenance, unfinished=spend)
