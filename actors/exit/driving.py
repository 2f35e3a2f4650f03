"""One look over every job: what it can do next, given what the chain last showed."""

from __future__ import annotations

from dataclasses import replace

from arknode.actors.books import ledger, watches
from arknode.actors.books.addresses import give_out
from arknode.actors.effects.chain_reading import no_fee_rate
from arknode.actors.exit import bidding, bumping, fees, steps
from arknode.actors.exit import events as e
from arknode.actors.exit.jobs import advance, end_overtaken, has_published, own_outputs
from arknode.actors.exit.schedule import (
    NEVER,
    Due,
    due_for,
    fellow_checkpoints,
    is_within_reach,
    seconds_until,
    unpublished,
)
from arknode.actors.flow import Flows
from arknode.actors.policy import Policy
from arknode.actors.rules.exit_policy import Presigned, Resolution, Resolvers, Sweepable, delay_of
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Header
from arknode.messages.coins import ExitTrigger, Purpose
from arknode.messages.errors import Cause, Refused
from arknode.messages.exit import Exiting, ExitJob, Pending, Spend, Standing
from arknode.messages.runtime import Problem
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.exit import INCREMENTAL_RATE, MAX_SWEEP_RATE, sweep
from arknode.protocol.rejections import Rejection
from arknode.protocol.tx import ANCHOR, TRUC_VERSION, Tx
from arknode.storage import coins
from arknode.storage.coins import find_custom
from arknode.storage.exits import FEE_COINS, JOBS, STEPS, find_step

_AWAITED: dict[str, str] = {Cause.FEE_TOO_HIGH: "fees to fall", Cause.NO_FEE_RATE: "a fee rate"}
_REFUSED = {
    Rejection.PINNED: (
        "the chain source to mine or drop {}: a reorg put it back in the mempool with descendants, "
        "so that no fee child is admitted. Another chain source may take one now"
    ),
    Rejection.OTHER: "the chain source to accept {}",
}


class Drive:
    """Changes the store, and gathers what is to be signed, sent and told to callers."""

    def __init__(
        self, turn: Turn, tip: Header, state: Exiting, policy: Policy, resolvers: Resolvers
    ) -> None:
        self._turn, self._tip, self._policy, self._resolvers = turn, tip, policy, resolvers
        self._rate, self._guess = min(state.fee_rate, policy.max_fee_rate), state.guess
        self.shortage = state.shortage
        self._due: dict[str, Due] = {}
        self._needed: dict[str, Tx] = {}
        self.unsigned: list[Spend] = []
        self.packages: dict[str, tuple[str, tuple[bytes, ...], list[ExitJob]]] = {}
        """For each step or final spend: the txid of its last transaction, all of them, its jobs."""
        self.waits: dict[str, tuple[str, Problem | None]] = {}
        """By action."""

    def run(self) -> None:
        turn, cause = self._turn, self._turn.cause
        end_overtaken(turn, self._resolvers)
        for job in JOBS.values(turn.txn):
            if not isinstance(job.state, Pending):
                turn.cause = job.action
                self._advance(job)
        turn.cause = cause
        fees.hold_only(turn, self._due)
        for due in sorted(self._due.values(), key=lambda due: due.seconds_left):
            self._pay(due)
        self._hasten_fee_coins()
        steps.forget_unwanted(turn, set(self._needed))
        fees.close_leftovers(turn)

    def _hasten_fee_coins(self) -> None:
        turn, due = self._turn, list(self._due.values())
        rate = max((self._rate_for(each.jobs, each.urgent) for each in due), default=0.0)
        wanted = bumping.shortage(turn.txn, self._needed.values(), due, rate) if rate else None
        patience = bumping.patience(any(each.urgent for each in due), self._rate)
        height = self._tip.block.height
        last, self.shortage = self.shortage, None
        if wanted:
            self.shortage = bumping.hasten(turn, wanted, last, height, patience, self._policy)

    def _advance(self, job: ExitJob) -> None:
        path = unpublished(self._turn.txn, job.outpoint.txid)
        made = find_step(self._turn.txn, job.outpoint.txid)
        if path or made is None:
            job, work = self._tell(job, self._read_path(job, path))
            if isinstance(work, e.PublishPath):
                self._publish(job, path)
            return
        try:
            with self._turn.atomic(), ledger.refusing():
                resolution = self._resolvers.resolve(self._turn.txn, job.target)
                job, work = self._tell(job, self._read_coin(job, made.standing, resolution))
                if isinstance(work, e.SendFinalSpend):
                    self._send_final(job, resolution, work.out)
        except Refused as refusal:
            self._wait(job, "a way to spend the published coin", Problem.of(refusal))

    def _tell(self, job: ExitJob, event: e.Event) -> tuple[ExitJob, e.Work | None]:
        """Advance its machine, and note what it waits for. It asks for one thing more at most."""
        job, work = advance(self._turn, job, event, self._resolvers)
        for each in work:
            if isinstance(each, e.Wait):
                self._wait(job, each.reason, each.problem)
        return job, next((each for each in work if not isinstance(each, e.Wait)), None)

    def _read_path(self, job: ExitJob, path: dict[str, Ancestor]) -> e.Event:
        txn = self._turn.txn
        for standing in (step.standing for txid in path if (step := STEPS.get(txn, txid))):
            if (rival := standing.rival) and rival.block:
                final, out = watches.declared_final(self._turn, rival), has_published(txn, job)
                return e.AncestorConflicted(standing.txid, rival.txid, standing.swept, final, out)
        for fellow in fellow_checkpoints(txn, job):
            if not JOBS.has(txn, fellow):
                return e.Cancelled(f"its payment also needs {fellow}, which is not being published")
        return e.PathUnconfirmed()

    def _read_coin(self, job: ExitJob, made: Standing, resolution: Resolution) -> e.Event:
        txn, spender = self._turn.txn, job.spender
        if spender and spender.block:
            final = watches.declared_final(self._turn, spender)
            coin = coins.VTXOS.get(txn, job.outpoint) if job.in_balance else None
            depth = self._policy.final_confirmations
            spend = e.SpendConfirmed(spender.txid, spender.block, final, depth, coin)
            is_sweep = not coins.UTXOS.is_empty(txn, f"{spender.txid}:")  # A copy's, to our wallet.
            asked = (f.may_book(txn, job.outpoint, self._turn.now) for f in Flows.of(self._turn))
            height = self._tip.block.height
            return replace(spend, height=height, may_be_booked=not is_sweep and any(asked))
        delay = delay_of(resolution, job.target)
        if (kept := find_custom(txn, job.outpoint)) and kept.delay:
            delay = max(delay, kept.delay, key=lambda each: each.approx_seconds)
        left = seconds_until(delay, made, self._tip, self._tip.median_time)
        return e.CoinConfirmed(delay, mature=left <= 0)

    def _publish(self, job: ExitJob, path: dict[str, Ancestor]) -> None:
        turn = self._turn
        self._needed |= {txid: ancestor.tx for txid, ancestor in path.items()}
        now = max(int(turn.now), self._tip.median_time)
        every = due_for(turn.txn, job, path, self._tip, now, self._policy)
        fellows = fellow_checkpoints(turn.txn, job)
        if len(path) == 1 and not all(is_within_reach(turn.txn, at.txid) for at in fellows):
            # The operator takes a checkpoint that its payment does not follow.
            self._wait(job, "the other inputs of its payment to reach the chain")
            return
        if every:
            self._wait(job, f"its ancestors to confirm ({len(path)} to go)")
        else:
            self._wait(job, "the operator to publish a checkpoint")
        for due in every:
            self._want(due)

    def _want(self, due: Due) -> None:
        self._needed[due.tx.txid] = due.tx
        known = self._due.setdefault(due.tx.txid, due)
        if known is not due:
            known.jobs += due.jobs
            known.urgent |= due.urgent

    def _rate_for(self, jobs: list[ExitJob], urgent: bool = False) -> float:
        """Zero if there is none. A caller's rate gives way where it could lose the coin."""
        rate = max(job.fee_rate or self._rate for job in jobs)
        return min(
            max(rate, self._rate or self._guess) if urgent else rate, self._policy.max_fee_rate
        )

    def _pay(self, due: Due) -> None:
        txid = due.tx.txid
        rate = self._rate_for(due.jobs, due.urgent)
        try:
            child = bidding.bid(self._turn, due, rate, self._tip.block.height, self._policy)
        except Refused as refusal:
            if due.urgent and refusal.code == Cause.INSUFFICIENT_FUNDS:
                bumping.reclaim(self._turn, rate)
            if refusal.code != Cause.FEE_COIN_BUSY:
                reason = _AWAITED.get(refusal.code, "a fee coin")
                for job in due.jobs:
                    self._wait(job, reason, Problem.of(refusal))
            elif FEE_COINS.is_empty(self._turn.txn):
                for job in due.jobs:
                    self._wait(job, "a fee coin to confirm")
            return
        if child is None:
            return
        self._send(txid, child.spend, (due.tx.serialize(),), due.jobs)
        if refused := STEPS.need(self._turn.txn, txid).refusal:
            for job in due.jobs:
                self._wait(job, _REFUSED[refused.reason].format(txid), refused.problem)

    def _send_final(self, job: ExitJob, resolution: Resolution, out: str) -> None:
        if job.presigned or isinstance(resolution, Presigned):
            self._send_presigned(job, Tx.parse(job.presigned), bool(out))
        elif (latest := self._sweep(job, resolution)).txid != out:
            self._send(job.outpoint, latest, (), [job])

    def _send_presigned(self, job: ExitJob, tx: Tx, out: bool) -> None:
        if tx.version == TRUC_VERSION and ANCHOR in tx.outputs:
            self._want(Due(tx, NEVER, True, [job]))
        elif not out:
            self.packages[job.outpoint] = (tx.txid, (job.presigned,), [job])

    def _sweep(self, job: ExitJob, resolution: Sweepable) -> Spend:
        """The stored sweep; or a dearer one beside it, if fees have left it behind."""
        unattended = self._guess if job.trigger is not ExitTrigger.MANUAL else 0.0
        turn, rate = self._turn, min(self._rate_for([job]) or unattended, MAX_SWEEP_RATE)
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
                raise Refused(f"{message}: repeat the exit with a higher one", Cause.FEE_TOO_HIGH)
        except Refused:
            if last:
                return last
            raise
        if last and draft.fee < last.draft.fee + INCREMENTAL_RATE * draft.vsize:
            return last  # The cap on the rate leaves no room for a replacement.
        spend = Spend(draft.tx.txid, draft, tuple(resolution.keys.items()), self._tip.block.height)
        ledger.claim(turn, own_outputs(turn.txn, draft.tx))
        JOBS.put(turn.txn, job.outpoint, replace(job, sweeps=(*job.sweeps, spend), refusal=None))
        return spend

    def _send(
        self, subject: str, spend: Spend, before: tuple[bytes, ...], jobs: list[ExitJob]
    ) -> None:
        if spend.raw:
            self.packages[subject] = (spend.txid, (*before, spend.raw), jobs)
        else:
            self.unsigned.append(spend)

    def _wait(self, job: ExitJob, reason: str, problem: Problem | None = None) -> None:
        self.waits[job.action] = (reason, problem)
