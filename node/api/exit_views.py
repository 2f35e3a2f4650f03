"""How each exit stands, and its transactions for another broadcaster. From the store alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from arknode.api import inputs
from arknode.api.views import Json, as_json
from arknode.messages.errors import NotFound
from arknode.messages.exit import ExitJob, Step
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.actions import ACTIONS
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.coins import VTXOS
from arknode.storage.exits import ENDED_JOBS, JOBS, find_step
from arknode.storage.txn import View

SWEEP = "sweep"


@dataclass(frozen=True, slots=True)
class ExitStep(AsJson):
    txid: str
    role: str
    """`tree`, `checkpoint`, `ark` or `sweep`."""
    state: str
    """`waiting`, `mempool`, `confirmed` or `conflicted`."""
    height: int | None
    fee: int
    """What we pay for it. An ancestor that several exits share shows in each."""


@dataclass(frozen=True, slots=True)
class ExitInfo:
    outpoint: str
    amount: int
    operation: str
    trigger: str
    kind: str
    phase: str
    waiting_for: str
    problem: Problem | None
    steps: tuple[ExitStep, ...]

    def as_json(self) -> Json:
        return as_json(self)


@dataclass(frozen=True, slots=True)
class ExitTx:
    """A signed transaction. Each but a sweep pays no fee, and needs a child on its last output."""

    txid: str
    role: str
    parents: tuple[str, ...]
    hex: str

    def as_json(self) -> Json:
        return as_json(self)


def list_exits(view: View, ended: bool) -> list[ExitInfo]:
    jobs = {job.outpoint: job for job in ENDED_JOBS.values(view)} if ended else {}
    jobs |= {job.outpoint: job for job in JOBS.values(view)}
    return [_info(view, job) for job in jobs.values()]


def export(view: View, vtxos: Iterable[str] | None) -> list[ExitTx]:
    every = (Outpoint(key) for table in (VTXOS, JOBS) for key in table.keys(view))
    path: dict[str, Ancestor] = {}
    sweeps = []
    for outpoint in dict.fromkeys(inputs.outpoints(vtxos) or every):
        job = JOBS.get(view, outpoint)
        if not (job or VTXOS.has(view, outpoint)):
            raise NotFound(f"the wallet has no unspent VTXO {outpoint}")
        path |= exit_path(view, outpoint.txid)
        if job and (tx := _final(job)):
            sweeps.append(ExitTx(tx.txid, SWEEP, (outpoint.txid,), tx.hex()))
    steps = (ExitTx(txid, each.role, each.parents, each.raw.hex()) for txid, each in path.items())
    return [*steps, *sweeps]


def _final(job: ExitJob) -> Tx | None:
    raw = job.final or next((sweep.raw for sweep in reversed(job.sweeps) if sweep.raw), b"")
    return Tx.parse(raw) if raw else None


def _info(view: View, job: ExitJob) -> ExitInfo:
    txid, action = job.outpoint.txid, ACTIONS.need(view, job.action)
    path = exit_path(view, txid) if ANCESTORS.has(view, txid) else {}
    steps = [_step(txid, ancestor.role, find_step(view, txid)) for txid, ancestor in path.items()]
    if tx := _final(job):
        steps.append(_sweep_step(job, tx))
    return ExitInfo(
        job.outpoint,
        job.amount,
        job.action,
        job.trigger,
        job.target.kind,
        job.phase,
        action.parked,
        action.problem,
        tuple(steps),
    )


def _step(txid: str, role: str, step: Step | None) -> ExitStep:
    if step is None or step.standing.sighting is None:
        state = "conflicted" if step and step.standing.rival else "waiting"
        return ExitStep(txid, role, state, None, 0)
    block, fee = step.standing.block, step.own_child.spend.draft.fee if step.own_child else 0
    state = "confirmed" if block else "mempool"
    return ExitStep(txid, role, state, block.height if block else None, fee)


def _sweep_step(job: ExitJob, latest: Tx) -> ExitStep:
    fees = {latest.txid: 0} | {sweep.txid: sweep.draft.fee for sweep in job.sweeps}
    spender = job.spender
    if spender is None or spender.txid not in fees:
        state = "conflicted" if spender else "waiting"
        return ExitStep(latest.txid, SWEEP, state, None, fees[latest.txid])
    state, height = ("confirmed", spender.block.height) if spender.block else ("mempool", None)
    return ExitStep(spender.txid, SWEEP, state, height, fees[spender.txid])
