"""One look over every job: what it can do next, given what the chain last showed."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger
from arknode.actors.books.addresses import give_out
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.exit import bidding, endings, fees, steps
from arknode.actors.exit.finality import declared_final
from arknode.actors.exit.schedule import NEVER, Due, due_for, seconds_until, unpublished
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import Presigned, Resolvers, Sweepable, delay_of
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.chain import Header, Sighting
from arknode.messages.coins import Purpose, UnilateralExit
from arknode.messages.errors import Refused
from arknode.messages.exit import ExitJob, Phase, Spend, Standing
from arknode.messages.runtime import Problem
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.exit import INCREMENTAL_RATE, MAX_SWEEP_RATE, sweep
from arknode.protocol.tx import ANCHOR, TRUC_VERSION, Tx
from arknode.storage import coins
from arknode.storage.actions import OPEN
from arknode.storage.coins import find_custom
from arknode.storage.exits import JOBS, STEPS, find_step

A_FEE_RATE = "a fee rate"
_AWAITED = {"fee_too_high": "fees to fall", "no_fee_rate": A_FEE_RATE}
_PINNED = (
    "the chain source to mine or drop {}: a reorg put it back in the mempool with descendants, "
    "so that no fee child is admitted. Another chain source may take one now"
)


class Drive:
    """Changes the store, and gathers what is to be signed, sent and told to callers."""

    def __init__(
        self, turn: Turn, tip: Header, rate: float, policy: Policy, resolvers: Resolvers
    ) -> None:
        self._turn, self._tip, self._policy, self._resolvers = turn, tip, policy, resolvers
        self._rate = min(rate, policy.max_fee_rate)
        self._due: dict[str, Due] = {}
        self._needed: set[str] = set()
        self.unsigned: list[Spend] = []
        self.packages: dict[str, tuple[str, tuple[bytes, ...], list[ExitJob]]] = {}
        """For each step or final spend: the txid of its last transaction, all of them, its jobs."""
        self.waits: dict[str, tuple[str, Problem | None]] = {}
        """By action."""

    def run(self) -> None:
        turn, cause = self._turn, self._turn.cause
        end_overtaken(turn, self._resolvers)
        for job in JOBS.values(turn.txn):
            if job.phase is not Phase.PENDING:
                turn.cause = job.action
                self._advance(job)
        turn.cause = cause
        fees.hold_only(turn, self._due)
        for due in sorted(self._due.values(), key=lambda due: due.seconds_left):
            self._pay(due)
        steps.forget_unwanted(turn, self._needed.union(self._due))
        fees.close_leftovers(turn)

    def _advance(self, job: ExitJob) -> None:
        path = unpublished(self._turn.txn, job.outpoint.txid)
        made = find_step(self._turn.txn, job.outpoint.txid)
        if path or made is None:
            self._publish(self._enter(job, Phase.PUBLISHING), path)
            return
        try:
            with self._turn.atomic(), ledger.refusing():
                self._spend(job, made.standing)
        except Refused as refusal:
            self._wait(job, "a way to spend the published coin", Problem.of(refusal))

    def _publish(self, job: ExitJob, path: dict[str, Ancestor]) -> None:
        turn = self._turn
        standings = [step.standing for txid in path if (step := STEPS.get(turn.txn, txid))]
        for standing in standings:
            if (rival := standing.rival) and rival.block:
                if declared_final(turn, rival):
                    endings.lose_ancestor(turn, job, standing, rival.txid, self._resolvers)
                else:
                    self._wait_out(job, rival, f"an input of the ancestor {standing.txid}")
                return
        self._needed.update(path)
        now = max(int(turn.now), self._tip.median_time)
        every = due_for(turn.txn, job, path, self._tip, now, self._policy)
        if every:
            self._wait(job, f"its ancestors to confirm ({len(path)} to go)")
        else:
            self._wait(job, "the operator to publish a checkpoint")
        for due in every:
            self._want(due)

    def _want(self, due: Due) -> None:
        known = self._due.setdefault(due.tx.txid, due)
        if known is not due:
            known.jobs += due.jobs
            known.urgent |= due.urgent

    def _rate_for(self, jobs: list[ExitJob], urgent: bool = False) -> float:
        """Zero if there is none. A caller's rate gives way where it could lose the coin."""
        rate = max(job.fee_rate or self._rate for job in jobs)
        return min(max(rate, self._rate) if urgent else rate, self._policy.max_fee_rate)

    def _pay(self, due: Due) -> None:
        txid = due.tx.txid
        rate = self._rate_for(due.jobs, due.urgent)
        try:
            child = bidding.bid(self._turn, due, rate, self._tip.block.height, self._policy)
        except Refused as refusal:
            if refusal.code != "fee_coin_busy":
                reason = _AWAITED.get(refusal.code, "a fee coin")
                for job in due.jobs:
                    self._wait(job, reason, Problem.of(refusal))
            return
        if child is None:
            return
        self._send(txid, child.spend, (due.tx.serialize(),), due.jobs)
        if problem := STEPS.need(self._turn.txn, txid).refusal:
            reason = _PINNED if _is_pinned(problem) else "the chain source to accept {}"
            for job in due.jobs:
                self._wait(job, reason.format(txid), problem)

    def _spend(self, job: ExitJob, made: Standing) -> None:
        """The coin is on chain: wait out its delay, then see its final spend buried."""
        turn, spender = self._turn, job.spender
        resolution = self._resolvers.resolve(turn.txn, job.target)
        ours = next((tx for tx in endings.finals(job) if spender and tx.txid == spender.txid), None)
        if spender and spender.block:
            final = declared_final(turn, spender)
            if ours and final:
                endings.complete(turn, job, ours, spender.block, self._resolvers)
            elif final:
                endings.lose_coin(turn, job, spender.txid, self._resolvers)
            elif ours:
                depth = self._policy.final_confirmations
                self._wait(self._enter(job, Phase.SWEEP_BROADCAST), f"the sweep to be {depth} deep")
            else:
                self._wait_out(job, spender, job.outpoint)
            return
        delay = delay_of(resolution, job.target)
        if (kept := find_custom(turn.txn, job.outpoint)) and kept.delay:
            delay = max(delay, kept.delay, key=lambda each: each.approx_seconds)
        if seconds_until(delay, made, self._tip, self._tip.median_time) > 0:
            self._wait(self._enter(job, Phase.DELAY), f"the exit delay of {delay} to pass")
            return
        job = self._enter(job, Phase.SWEEP_BROADCAST if ours else Phase.SWEEP_STORED)
        self._wait(job, "the sweep to confirm", None if ours else job.refusal)
        if job.final or isinstance(resolution, Presigned):
            self._send_presigned(job, Tx.parse(job.final), out=ours is not None)
        else:
            latest = self._sweep(job, resolution)
            if ours is None or ours.txid != latest.txid:
                self._send(job.outpoint, latest, (), [job])

    def _send_presigned(self, job: ExitJob, tx: Tx, out: bool) -> None:
        if tx.version == TRUC_VERSION and ANCHOR in tx.outputs:
            self._want(Due(tx, NEVER, True, [job]))
        elif not out:
            self.packages[job.outpoint] = (tx.txid, (job.final,), [job])

    def _sweep(self, job: ExitJob, resolution: Sweepable) -> Spend:
        """The stored sweep; or a dearer one beside it, if fees have left it behind."""
        turn, rate = self._turn, min(self._rate_for([job]), MAX_SWEEP_RATE)
        last = job.sweeps[-1] if job.sweeps else None
        if last and rate <= (paid := last.draft.fee / last.draft.vsize):
            return last
        if not rate:
            raise no_fee_rate()
        script = job.destination or give_out(turn, Purpose.ONCHAIN).lock.script
        try:
            with ledger.refusing():
                rate = max(rate, paid + INCREMENTAL_RATE) if last else rate
                draft = sweep([resolution.coin], script, rate)
            if job.max_fee is not None and job.paid + draft.fee > job.max_fee:
                message = f"a sweep fee of {draft.fee} sat would pass the exit's fee cap"
                raise Refused(f"{message}: repeat the exit with a higher one", "fee_too_high")
        except Refused:
            if last:
                return last
            raise
        if last and draft.fee < last.draft.fee + INCREMENTAL_RATE * draft.vsize:
            return last  # The cap on the rate leaves no room for a replacement.
        spend = Spend(draft.tx.txid, draft, tuple(resolution.keys.items()), self._tip.block.height)
        ledger.claim(turn, endings.own_outputs(turn.txn, draft.tx))
        JOBS.put(turn.txn, job.outpoint, replace(job, sweeps=(*job.sweeps, spend), refusal=None))
        return spend

    def _send(
        self, subject: str, spend: Spend, before: tuple[bytes, ...], jobs: list[ExitJob]
    ) -> None:
        if spend.raw:
            self.packages[subject] = (spend.txid, (*before, spend.raw), jobs)
        else:
            self.unsigned.append(spend)

    def _enter(self, job: ExitJob, phase: Phase) -> ExitJob:
        if job.phase is not phase:
            job = replace(job, phase=phase)
            JOBS.put(self._turn.txn, job.outpoint, job)
            if phase is not Phase.PUBLISHING:
                ledger.advance(self._turn, job.action, Stage.SUBMITTED)
        return job

    def _wait(self, job: ExitJob, reason: str, problem: Problem | None = None) -> None:
        self.waits[job.action] = (reason, problem)

    def _wait_out(self, job: ExitJob, rival: Sighting, what: str) -> None:
        problem = Problem("rival_spend", f"{rival.txid} has spent {what}")
        self._wait(job, "a rival spend to become final, or be reorged away", problem)


def _is_pinned(refusal: Problem) -> bool:
    return "TRUC-violation" in refusal.message and "descendant count limit" in refusal.message


def end_overtaken(turn: Turn, resolvers: Resolvers) -> None:
    """End the jobs whose operation was cancelled, or whose coin its earlier holder has spent."""
    for job in JOBS.values(turn.txn):
        coin = coins.find_coin(turn.txn, job.outpoint) if job.in_balance else None
        if coin and not isinstance(coin.state, UnilateralExit):
            how = type(coin.state).__name__.lower()
            problem = Problem("exit_overtaken", f"{job.outpoint} was {how} while it was exiting")
        elif not OPEN.has(turn.txn, job.action):
            problem = Problem("cancelled", f"the exit of {job.outpoint} was cancelled")
        else:
            continue
        endings.give_up(turn, job, problem, resolvers)
