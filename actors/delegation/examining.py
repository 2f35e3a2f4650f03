"""Finding out what a batch did with our delegated coins, by signatures and by the chain.

Our signature on a delegated forfeit fits any batch, so by itself it proves nothing. A coin is
renewed only if that forfeit hangs from a confirmed commitment whose tree holds its replacement.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from arknode.actors.delegation.port import Delegates
from arknode.actors.effects.environment import Environment
from arknode.actors.effects.provenance import MAX_CONNECTOR_DEPTH, Tracer
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.runtime.outbox import Emit
from arknode.actors.scripts import current_lock, find_own, spend_of
from arknode.messages.coins import Provenance, Purpose, Vtxo
from arknode.messages.delegation import Examine, Examined, Exchange, Mandate
from arknode.messages.errors import ArknodeError, Cause, Refused
from arknode.messages.operator import IndexedVtxo
from arknode.messages.round import intent_outputs
from arknode.messages.runtime import Problem
from arknode.protocol.ancestry import Role
from arknode.protocol.assets import is_extension, leaf_output, output_assets
from arknode.protocol.delegation import connector_of, delegate_leaf
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.schnorr import xonly
from arknode.protocol.tx import ANCHOR, Tx, TxOut, total
from arknode.storage.actions import ACTIONS, CLAIMS
from arknode.storage.balance import expiry_time
from arknode.storage.coins import VTXOS, is_known
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.delegation import MANDATES, RENEWED, delegating, is_booked
from arknode.storage.receiver import INCOMING, INCOMING_SETTLED

_CLOCK_DOUBT = 3 * 3600
NO_REPLACEMENT = "replacement_missing"


def examine(env: Environment, effect: Examine, _: Emit) -> Examined:
    return _Examination(env, effect).run()


def leaf_outputs(mandate: Mandate) -> tuple[TxOut, ...]:
    made = (
        leaf_output(output, mandate.proof_txid) if is_extension(output.script) else output
        for output in intent_outputs(mandate.coins, mandate.outputs)
    )
    return (*made, ANCHOR)


class _Examination:
    def __init__(self, env: Environment, effect: Examine) -> None:
        self._env, self._batch, self._patient = env, effect.commitment, effect.patient
        self._tracer, self._provenance = Tracer(env), Provenance({}, {})
        self._claimed = {v.outpoint for v in effect.claims if v.settled_by == self._batch}
        self._rows = {v.outpoint: v for v in effect.claims if v.outpoint not in self._claimed}
        """The batch's coins on our scripts."""
        self._leaves: dict[str, Psbt] = {}
        self._spent: dict[Outpoint, tuple[Vtxo, IndexedVtxo]] = {}
        self._signatures: dict[Outpoint, bytes] = {}
        """Of each coin's verified forfeit. Empty for an expired coin that had none."""
        self._exchanges: list[Exchange] = []
        self._unrelated: list[Outpoint] = []
        self._wrong: dict[Outpoint, Problem] = {}
        self._awaited: set[str] = set()
        """Leaves that answer a request whose forfeits have yet to be shown."""
        self._replaced: list[Outpoint] = []
        self._credited: list[str] = []
        with env.store.read() as view:
            self._now, self._keys = expiry_time(view, env.clock()), delegate_keys(view)
            self._mandates = [
                each
                for each in MANDATES.values(view)
                if each.signatures
                if each.valid_at < self._now + _CLOCK_DOUBT or self._claimed & set(each.outpoints)
            ]

    def run(self) -> Examined:
        heard = list(self._rows)
        self._fetch_leaves()
        if self._claimed or any(map(self._is_suspect, self._leaves.values())):
            self._take_in({*self._claimed, *(at for m in self._mandates for at in m.outpoints)})
            self._unrelated += sorted(self._claimed - self._spent.keys())
        if self._spent:
            self._explain()
        made = {row.outpoint for exchange in self._exchanges for row in exchange.made}
        for at in heard:
            leaf = self._leaves.get(at.txid)
            may_be_ours = self._patient and (leaf is None or self._is_suspect(leaf))
            if not (at in made or at.txid in self._awaited or may_be_ours):
                self._unrelated.append(at)
        exchanges, unrelated = tuple(self._exchanges), tuple(self._unrelated)
        late = tuple(self._replaced), tuple(self._credited)
        return Examined(self._provenance, exchanges, unrelated, self._wrong, *late)

    def _explain(self) -> None:
        try:
            commitment = self._tracer.commitment(self._batch)
        except VerificationError as error:
            self._wrong = dict.fromkeys(self._spent, Problem.of(error))
            return
        if commitment.block is None:
            raise Refused(f"commitment {self._batch} has yet to confirm", Cause.BUSY)
        self._list_outputs()
        self._check_forfeits()
        for mandate in self._mandates:
            if self._spent.keys() >= set(mandate.outpoints):
                self._match(mandate)
        self._match_unknown()
        self._match_credited()
        missing = f"batch {self._batch} does not hold the replacement that was asked for"
        for at, signature in self._signatures.items():
            if signature or self._patient:
                self._wrong.setdefault(at, Problem(NO_REPLACEMENT, missing))
            else:  # It needed no forfeit, and we can enforce nothing on it.
                self._unrelated.append(at)
        self._provenance.commitments[self._batch] = commitment

    # The old coins.

    def _take_in(self, outpoints: Iterable[Outpoint]) -> None:
        """Those that the indexer says went into this batch, other than in a round of ours."""
        asked = sorted(set(outpoints) - self._spent.keys())
        listed = self._env.operator.vtxos_at(asked) if asked else ()
        with self._env.store.read() as view:
            for row in listed:
                coin = VTXOS.get(view, row.outpoint) if row.settled_by == self._batch else None
                holder = ACTIONS.get(view, coin.holder) if coin and coin.holder else None
                if coin and coin.vtxo.lock.delegate and not (holder and holder.txid == self._batch):
                    self._spent[row.outpoint] = coin.vtxo, row

    def _check_forfeits(self, outpoints: Iterable[Outpoint] | None = None) -> None:
        asked = list(self._spent if outpoints is None else outpoints)
        wanted = [self._spent[at][1].spent_by for at in asked]
        for _ in range(MAX_CONNECTOR_DEPTH if asked else 0):
            level = self._tracer.gather(self._spent[asked[0]][1], wanted)
            parents = (psbt.tx.inputs[-1].outpoint.txid for psbt in level if psbt.inputs)
            wanted = [txid for txid in parents if txid != self._batch]
        for at in asked:
            vtxo, row = self._spent[at]
            self._wrong.pop(at, None)
            try:
                signature = self._forfeit_signature(vtxo, row)
            except ProtocolError as error:
                if urgency(vtxo, self._now, self._env.policy) is not Urgency.EXPIRED:
                    self._wrong[at] = Problem.of(error)
                    continue
                signature = b""
            if signature is None:
                self._unrelated.append(at)
            else:
                self._signatures[at] = signature

    def _forfeit_signature(self, vtxo: Vtxo, row: IndexedVtxo) -> bytes | None:
        """None if it was spent by another leaf than the delegate's."""
        if not row.spent_by:
            raise VerificationError("it names no transaction", "unproven_spend")
        psbt, spend = self._tracer.shown(row, row.spent_by), spend_of(vtxo)
        leaf = spend.tree.leaf(delegate_leaf(spend.tree, vtxo.lock.delegate))
        is_first = psbt.inputs and psbt.tx.inputs[0].outpoint == vtxo.outpoint
        if not (is_first and psbt.inputs[0].signature(vtxo.lock.owner, leaf.hash)):
            return None
        real = psbt.with_inputs({0: replace(psbt.inputs[0], witness_utxo=spend.output)})
        signature = real.verify_signature(0, vtxo.lock.owner, leaf, any_sighash=True)
        self._tracer.check_connector(row, connector_of(real).outpoint.txid)
        return signature

    # The new ones.

    def _list_outputs(self) -> None:
        vtxos = [vtxo for vtxo, _ in self._spent.values()]
        scripts = {vtxo.lock.script for vtxo in vtxos}
        scripts |= {o.script for m in self._mandates for o in m.outputs if not o.payment}
        with self._env.store.read() as view:
            scripts.add(current_lock(view, Purpose.VTXO).script)
        since = max(0, min(vtxo.expires_at - vtxo.lifetime for vtxo in vtxos) - _CLOCK_DOUBT)

        def is_its_leaf(row: IndexedVtxo) -> bool:
            return row.commitments == (self._batch,) and not row.preconfirmed

        listed = self._env.operator.vtxos_on(sorted(scripts), since, is_its_leaf)
        self._rows |= {row.outpoint: row for row in listed}
        self._fetch_leaves()
        self._tracer.prefetch(list(self._rows.values()))

    def _fetch_leaves(self) -> None:
        for row in list(self._rows.values())[:1]:
            self._tracer.gather(row, (at.txid for at in self._rows))
        for at, row in self._rows.items():
            if at.txid not in self._leaves:
                with contextlib.suppress(VerificationError):
                    self._leaves[at.txid] = self._tracer.shown(row, at.txid)

    def _is_suspect(self, leaf: Psbt) -> bool:
        return self._is_delegates(leaf) or leaf.tx.outputs in map(leaf_outputs, self._mandates)

    def _is_delegates(self, leaf: Psbt) -> bool:
        return any(xonly(key) in self._keys for entry in leaf.inputs for key in entry.cosigners)

    def _free_leaves(self) -> Iterator[Psbt]:
        """No coin of theirs is in the wallet yet, or answers another request or operation."""
        taken = {row.outpoint.txid for exchange in self._exchanges for row in exchange.made}
        for txid, leaf in list(self._leaves.items()):
            with self._env.store.read() as view:
                is_used = any(is_booked(view, at) or CLAIMS.has(view, at) for at in _coins(leaf))
            if not (is_used or txid in taken):
                yield leaf

    def _verified(self, leaf: Tx) -> tuple[IndexedVtxo, ...]:
        """Our coins of that leaf, with its branch checked as a payment's would be."""
        with self._env.store.read() as view:
            ours = [vout for vout, out in enumerate(leaf.outputs) if find_own(view, out.script)]
        made = []
        for vout in ours:
            at, output = leaf.outpoint(vout), leaf.outputs[vout]
            row = self._rows.get(at) or IndexedVtxo(at, 0, b"", 0, 0, (self._batch,))
            made.append(replace(row, amount=output.amount, script=output.script, assets=()))
            self._provenance.ancestors.update(self._tracer.trace(made[-1]).ancestors)
        found = self._tracer.known(leaf.txid)
        if not (found and found.role is Role.TREE and self._batch in found.lifetimes):
            raise VerificationError(f"{leaf.txid} is no leaf of {self._batch}", NO_REPLACEMENT)
        return tuple(made)

    # Putting them together.

    def _match(self, mandate: Mandate) -> None:
        """A request that we stored is answered only by a leaf with exactly its outputs."""
        made, why = self._replacement(mandate)
        if not (made and self._signatures.keys() >= set(mandate.outpoints)):
            self._ask_delegate(mandate)
            self._check_forfeits(at for at in mandate.outpoints if at in self._wrong)
            made, why = self._replacement(mandate)
        if made and self._signatures.keys() >= set(mandate.outpoints):
            self._add(Exchange(mandate.outpoints, made, mandate.fee, mandate.delegate.fee))
        elif made:
            self._awaited.add(made[0].outpoint.txid)
        elif why:
            self._wrong |= {at: why for at in mandate.outpoints if at in self._signatures}

    def _replacement(self, mandate: Mandate) -> tuple[tuple[IndexedVtxo, ...], Problem | None]:
        wanted, why = leaf_outputs(mandate), None
        matches = (leaf for leaf in self._free_leaves() if leaf.tx.outputs == wanted)
        for leaf in sorted(matches, key=self._is_delegates, reverse=True):
            try:
                return self._verified(leaf.tx), None
            except ProtocolError as error:
                why = Problem.of(error)
        return (), why

    def _ask_delegate(self, mandate: Mandate) -> None:
        """Ours keeps each branch that it signed, so the indexer cannot withhold one."""
        with contextlib.suppress(ArknodeError, ProtocolError):
            server = self._env.service(Delegates)
            tree, connectors = server.branch(mandate.delegate.url, mandate.proof_txid, self._batch)
            self._tracer.offer((*tree, *connectors))
            self._leaves |= {leaf.txid: leaf for leaf in tree[-1:]}

    def _match_unknown(self) -> None:
        """Requests that a lost copy of the wallet made can be judged only by their amounts."""
        leaves = [leaf for leaf in self._free_leaves() if self._is_delegates(leaf)]
        leaves = [leaf for leaf in leaves if leaf.txid not in self._awaited]
        if not (leaves and self._unknown()):
            return
        with self._env.store.read() as view:
            held, before = [Outpoint(key) for key in VTXOS.keys(view)], set(self._spent)
            keys = INCOMING_SETTLED.keys(view, f"{self._batch} ")
            claims = (INCOMING.need(view, key.partition(" ")[2]) for key in keys)
            if any(not (is_known(view, c.vtxo.outpoint) or c.is_stuck) for c in claims):
                raise Refused("another coin of that batch has yet to be verified", Cause.BUSY)
            each = max(self._env.policy.max_fee_base, delegating(view).max_fee)
        self._take_in(held)
        self._check_forfeits(self._spent.keys() - before)
        old = [self._spent[at][0] for at in self._unknown()]
        try:
            made = tuple(row for leaf in leaves for row in self._verified(leaf.tx))
            txs = {leaf.txid: leaf.tx for leaf in leaves}
            assets = _sum(output_assets(txs[r.outpoint.txid], r.outpoint.vout) for r in made)
        except ProtocolError as error:
            self._wrong |= {vtxo.outpoint: Problem.of(error) for vtxo in old}
            return
        value, kept = sum(vtxo.amount for vtxo in old), sum(row.amount for row in made)
        to_delegate = sum(total(leaf.tx.outputs) for leaf in leaves) - kept
        is_fair = 0 <= value - kept - to_delegate <= len(leaves) * self._env.policy.fee_cap(value)
        is_whole = assets == _sum(dict(vtxo.assets) for vtxo in old)
        if is_fair and is_whole and to_delegate <= len(leaves) * each:
            self._add(Exchange(tuple(v.outpoint for v in old), made, value - kept, to_delegate))

    def _match_credited(self) -> None:
        """A scan, or a long wait for the other half, has credited the leaf as any other coin."""
        with self._env.store.read() as view:
            leaves = [
                leaf
                for txid, leaf in self._leaves.items()
                if self._is_delegates(leaf) and not RENEWED.has(view, f"{self._batch} {txid}")
                if any(is_booked(view, at) for at in _coins(leaf))
            ]
            each = max(self._env.policy.max_fee_base, delegating(view).max_fee)
        with contextlib.suppress(ProtocolError):
            for mandate in self._mandates:
                exact = [leaf for leaf in leaves if leaf.tx.outputs == leaf_outputs(mandate)]
                if exact and self._signatures.keys() >= set(mandate.outpoints):
                    self._verified(exact[0].tx)
                    self._add_credited(mandate.outpoints, exact[:1])
                    leaves.remove(exact[0])
            if not (leaves and (old := self._unknown())):
                return
            # The request may have had more coins, which this store never held.
            kept = sum(row.amount for leaf in leaves for row in self._verified(leaf.tx))
            value = sum(self._spent[at][0].amount for at in old)
            if value - kept <= len(leaves) * (each + self._env.policy.fee_cap(value)):
                self._add_credited(old, leaves)

    def _add_credited(self, coins: Sequence[Outpoint], leaves: Iterable[Psbt]) -> None:
        self._replaced += coins
        self._credited += (leaf.txid for leaf in leaves)
        self._drop(coins)

    def _unknown(self) -> Sequence[Outpoint]:
        ours = {signature for mandate in self._mandates for signature in mandate.signatures}
        return [at for at, signature in self._signatures.items() if signature not in ours]

    def _add(self, exchange: Exchange) -> None:
        self._exchanges.append(exchange)
        self._drop(exchange.coins)

    def _drop(self, coins: Iterable[Outpoint]) -> None:
        for at in coins:
            del self._spent[at], self._signatures[at]
            self._wrong.pop(at, None)


def _coins(leaf: Psbt) -> Iterator[Outpoint]:
    return map(leaf.tx.outpoint, range(len(leaf.tx.outputs)))


def _sum(amounts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, amounts), Counter[str]())
