"""Exit jobs, and the ancestors that they publish."""

from __future__ import annotations

from arknode.messages.coins import Purpose, Utxo
from arknode.messages.exit import Completed, ExitJob, Reserve, Step
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import UTXOS
from arknode.storage.txn import Index, Table, View

JOBS = Table("exit_job", ExitJob)
ENDED_JOBS = Table("exit_job_ended", ExitJob)  # The last one of each outpoint.
STEPS = Table("exit_step", Step)  # By txid, while a reorg could still change it.
FINAL_STEPS = Table("exit_step_final", Step)
FEE_COINS = Index("exit_fee_coin")  # A reserved coin, to the step that it pays for.
EXIT_RATE = Index("exit_rate")  # sat/vB as exits pay it, when the scanner last had an estimate.
RESERVE = Table("exit_reserve", Reserve)  # Of a wallet too large to price when asked.


def find_job(view: View, outpoint: Outpoint) -> ExitJob | None:
    return JOBS.get(view, outpoint) or ENDED_JOBS.get(view, outpoint)


def find_step(view: View, txid: str) -> Step | None:
    return STEPS.get(view, txid) or FINAL_STEPS.get(view, txid)


def is_confirmed(view: View, txid: str) -> bool:
    step = find_step(view, txid)
    return bool(step and step.standing.block)


def fee_coins(view: View) -> list[Utxo]:
    """What exits can pay with, now or once the change of a child has confirmed."""
    return [
        utxo
        for utxo in UTXOS.values(view)
        if utxo.lock.purpose is Purpose.ONCHAIN
        and (not utxo.holder or FEE_COINS.has(view, utxo.outpoint))
    ]


def has_exited(view: View, outpoint: str) -> bool:
    job = ENDED_JOBS.get(view, outpoint)
    return job is not None and isinstance(job.state, Completed)


def has_work(view: View) -> bool:
    return not (JOBS.is_empty(view) and STEPS.is_empty(view))
