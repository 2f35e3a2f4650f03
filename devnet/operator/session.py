"""One batch, from its announcement to its commitment. A step ends once all have answered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from arknode.devnet.chain import ChainError
from arknode.devnet.operator.announcer import Announcer
from arknode.devnet.operator.collection import Collection
from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code, Refusal
from arknode.devnet.operator.plan import Plan, plan_batch
from arknode.devnet.operator.records import Batch, Intent
from arknode.devnet.operator.settlement import keep, settle
from arknode.devnet.operator.signing import TreeSigning
from arknode.protocol import schnorr
from arknode.protocol.delay import GRANULARITY, Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.tree import sweep_root


class Session:
    def __init__(
        self, context: Context, selected: Sequence[Intent], requeue: Callable[[Intent], None]
    ) -> None:
        self._context, self._selected, self._requeue = context, selected, requeue
        self.id = context.new_id()
        self.done = False
        self.acks = {intent.id: False for intent in selected}
        self.signing: TreeSigning | None = None
        self.collection: Collection | None = None
        self._intents: Sequence[Intent] = ()
        self._announce = Announcer(context, self.id)
        self._started = context.now()
        # arkd spends the first sixth of a session waiting for intents.
        self._end = self._started + context.settings.session_seconds * 5 / 6

        faults, usual = context.faults, Delay.from_api(context.settings.batch_expiry)
        shortest = Delay.from_api(GRANULARITY if usual.in_seconds else 1)
        self._lifetime = shortest if faults.unsafe_expiry or faults.misstated_expiry else usual
        self._announce.started(selected, shortest if faults.unsafe_expiry else usual)
        self._wait(self._share(2), lambda: all(self.acks.values()), self._build)

    @property
    def deadline(self) -> float:
        return self._context.now() if self._is_complete() else self._deadline

    def advance(self) -> None:
        while not self.done and (self._is_complete() or self._context.now() >= self._deadline):
            try:
                self._next_step()
            except Refusal as failure:
                self.fail(str(failure))

    def fail(self, reason: str) -> None:
        if self._intents and self.id not in self._context.records.batches:
            self._context.records.batches.put(self.id, self._record(reason))
        self._finish()
        self._announce.failed(self._selected, reason)

    def _share(self, parts: int) -> float:
        return max(1, (self._end - self._context.now()) / parts)

    def _wait(self, seconds: float, until: Callable[[], bool], then: Callable[[], None]) -> None:
        self._deadline = self._context.now() + seconds
        self._is_complete, self._next_step = until, then

    def _build(self) -> None:
        context = self._context
        self._intents = [intent for intent in self._selected if self.acks[intent.id]]
        for intent in self._selected:
            if not self.acks[intent.id]:
                self._requeue(intent)
        if not self._intents:
            raise Code.INTERNAL_ERROR("not enough intent confirmations received")
        secret = context.keys.new_secret()
        try:
            plan = plan_batch(context, self._intents, schnorr.public_key(secret), self._lifetime)
        except (ChainError, ProtocolError) as error:
            raise Code.INTERNAL_ERROR(f"failed to create commitment tx: {error}") from error
        context.holds.take(self.id, plan.own_coins)
        if not plan.tree:
            self._collect(plan)
            return
        root = sweep_root(context.keys.forfeit, plan.lifetime)
        signing = self.signing = TreeSigning(plan.tree, root, secret, context.rng)
        self._announce.tree(plan, signing.duties)
        seconds = self._share(3)
        self._wait(
            seconds,
            lambda: len(signing.nonces) == len(signing.duties),
            lambda: self._aggregate(plan, signing, seconds),
        )

    def _aggregate(self, plan: Plan, signing: TreeSigning, seconds: float) -> None:
        self._check_answered(signing, signing.nonces.keys(), "nonce collection")
        self._blame(signing.bad_nonces(), Code.INTERNAL_ERROR, "failed to aggregate nonces")
        self._announce.nonces(signing, signing.aggregate())
        self._wait(
            seconds,
            lambda: len(signing.partials) == len(signing.duties),
            lambda: self._combine(plan, signing),
        )

    def _combine(self, plan: Plan, signing: TreeSigning) -> None:
        self._check_answered(signing, signing.partials.keys(), "signatures collection")
        culprits = signing.bad_partials()
        self._blame(culprits, Code.INTERNAL_ERROR, "some musig2 signatures are invalid")
        self._collect(replace(plan, tree=signing.signed()))

    def _collect(self, plan: Plan) -> None:
        collection = self.collection = Collection(self._context, plan)
        self._announce.finalization(plan)
        self._wait(
            self._share(1),
            lambda: not (collection.missing_forfeits or collection.missing_deposits),
            lambda: self._commit(plan, collection),
        )

    def _commit(self, plan: Plan, collection: Collection) -> None:
        context, vtxos = self._context, self._context.records.vtxos
        for reason, outputs in {
            "missing forfeit transactions": [vtxos[o].output for o in collection.missing_forfeits],
            "invalid forfeit txs signature": [vtxos[o].output for o in collection.forged],
            "missing boarding inputs signatures": [
                plan.commitment.spent_output(index) for index in collection.missing_deposits
            ],
        }.items():
            self._convict([output.script for output in outputs], Code.INTERNAL_ERROR, reason)
        commitment = collection.signed_commitment()
        try:
            context.chain.test_accept(commitment)
        except ChainError as error:
            raise Code.INTERNAL_ERROR(f"failed to broadcast commitment tx: {error}") from error
        if context.faults.withhold_commitment:
            failure = Code.INTERNAL_ERROR("failed to broadcast commitment tx")
            keep(context, self._record(str(failure)), plan, commitment)
            for outpoint in plan.own_coins:
                context.records.set_aside.put(outpoint, self.id)
            context.records.withheld.put(commitment.txid, self.id)
            raise failure
        settle(context, keep(context, self._record(), plan, commitment))
        self._finish()
        self._announce.finalized(commitment.txid)

    def _check_answered(self, signing: TreeSigning, answered: Iterable[bytes], step: str) -> None:
        silent = signing.duties.keys() - answered
        count = f"{len(signing.duties) - len(silent)}/{len(signing.duties)}"
        reason = f"musig2 signing session timed out ({step}), collected {count}"
        self._blame(silent, Code.SIGNING_SESSION_TIMED_OUT, reason)

    def _blame(self, cosigners: Iterable[bytes], code: Code, reason: str) -> None:
        """Fail the batch if there are any such cosigners, convicting their inputs.

        As in arkd, once for each intent: a silent delegate can get an owner banned in one batch.
        """
        keys, vtxos = set(cosigners), self._context.records.vtxos
        guilty = [intent for intent in self._intents if not keys.isdisjoint(intent.cosigners)]
        for intent in guilty:
            scripts = [vtxos[outpoint].script for outpoint in intent.vtxos]
            scripts += [deposit.output.script for deposit in intent.deposits]
            self._context.convict(scripts, self.id, reason)
        if guilty:
            raise code(reason)

    def _convict(self, scripts: Sequence[bytes], code: Code, reason: str) -> None:
        if scripts:
            self._context.convict(scripts, self.id, reason)
            raise code(reason)

    def _record(self, failure: str = "") -> Batch:
        times = int(self._started), int(self._context.now())
        forfeits = dict(self.collection.forfeits) if self.collection else {}
        intents = tuple(self._intents)
        return Batch(self.id, intents, *times, self._lifetime.value, failure, forfeits=forfeits)

    def _finish(self) -> None:
        self.done = True
        for holder in (self.id, *(intent.id for intent in self._intents)):
            self._context.holds.release(holder)
