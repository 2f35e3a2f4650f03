"""Asking the chain and the indexer what became of a round whose batch we did not see end."""

from __future__ import annotations

from arknode.actors.books.stranded import published
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import Tracer
from arknode.actors.round.checks import locate
from arknode.actors.runtime.outbox import Emit
from arknode.messages.coins import Provenance
from arknode.messages.errors import Cause
from arknode.messages.round import AskStanding, AskWaiver, Attempt, Standing, Waiver
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.errors import VerificationError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.actions import CLAIMS
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import is_known

_NOT_OURS = (Cause.OUTPUT_MISSING, Cause.ONCHAIN_OUTPUT_MISSING, Cause.COMMITMENT_REPLAYED)
"""Findings that a batch is not this round's, as against a failure to find out."""
_RECENT = 3
"""The attempts that are always looked for. Each costs a request that an exit may need."""


def ask_waiver(env: Environment, ask: AskWaiver, _: Emit) -> Waiver:
    """The operator counts expiry from its batch, and we from a block that may come days later."""
    listed = (v for v in env.operator.vtxos_at([ask.outpoint]) if v.outpoint == ask.outpoint)
    return Waiver(next((0 if vtxo.swept else vtxo.expires_at or None for vtxo in listed), None))


def ask_standing(env: Environment, ask: AskStanding, _: Emit) -> Standing:
    if any(map(env.chain.sighting, ask.attempts[-_RECENT:])):
        return Standing(visible=True)
    listed = env.operator.vtxos_at(ask.vtxos) if ask.vtxos else ()
    # While every coin is free for another try, the older attempts are left to the scanner.
    free = {vtxo.outpoint for vtxo in listed if not (vtxo.spent or vtxo.unrolled)}
    may_end = not (ask.vtxos and free.issuperset(ask.vtxos))
    if may_end and any(map(env.chain.sighting, ask.attempts[:-_RECENT])):
        return Standing(visible=True)
    spent = tuple(vtxo for vtxo in listed if vtxo.spent and vtxo.outpoint in ask.vtxos)
    batches = {vtxo.settled_by for vtxo in spent}
    if (
        len(spent) == len(ask.vtxos)
        and len(batches) == 1
        and batches.isdisjoint(("", *ask.attempts, *ask.dead))
    ):
        try:
            return Standing(False, spent, *_find(env, ask, batches.pop()))
        except VerificationError as error:
            if error.code not in _NOT_OURS:
                raise
    asked = (vtxo for vtxo in listed if vtxo.outpoint in ask.vtxos)
    out = (txid for txid in ask.cosigned if batches <= {txid} and env.chain.sighting(txid))
    return Standing(False, spent, on_chain=published(env.chain, asked), unlisted=next(out, ""))


def _find(env: Environment, ask: AskStanding, txid: str) -> tuple[Attempt, Provenance]:
    """Our outputs under a commitment that took our inputs without a forfeit."""
    tracer, wanted = Tracer(env), [output for output in ask.outputs if not output.onchain]
    commitment = tracer.commitment(txid)
    with env.store.read() as view:
        known = COMMITMENTS.get(view, txid)
    mined_before = commitment.block and commitment.block.height <= ask.opened_height
    if mined_before or (known and known.started_at < ask.opened_at and not wanted):
        raise VerificationError(f"commitment {txid} is an old one", Cause.COMMITMENT_REPLAYED)
    scripts = list({output.script: None for output in wanted})
    listed = env.operator.vtxos_on(scripts, keep=lambda vtxo: vtxo.commitments == (txid,))
    with env.store.read() as view:
        free = [
            vtxo for vtxo in listed if not vtxo.preconfirmed and not is_known(view, vtxo.outpoint)
        ]
    ancestors: dict[str, Ancestor] = {}
    outpoints: list[Outpoint] = []
    for output in wanted:
        matches = (v for v in free if (v.amount, v.script) == (output.amount, output.script))
        vtxo = next(matches, None)
        if vtxo is None:
            raise VerificationError(f"batch {txid} lacks an output of ours", Cause.OUTPUT_MISSING)
        free.remove(vtxo)
        ancestors |= tracer.trace(vtxo).ancestors
        outpoints.append(vtxo.outpoint)
    with env.store.read() as view:
        located = locate(
            ask.outputs,
            Tx.parse(commitment.raw),
            outpoints,
            lambda at: CLAIMS.get(view, at) not in (None, ask.round),
        )
    return Attempt(txid, located, ask.outputs), Provenance(ancestors, {txid: commitment})
