"""Fetching a VTXO's ancestry from the indexer and the chain, and verifying what is new of it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

from arknode.actors.effects.environment import Environment
from arknode.actors.ports import IndexerPrivate
from arknode.actors.rules.true_time import batch_start
from arknode.actors.scripts import find_own
from arknode.messages.coins import Commitment, Provenance
from arknode.messages.errors import ArknodeError, Cause
from arknode.messages.operator import IndexedVtxo
from arknode.messages.round import Input
from arknode.protocol.ancestry import MAX_ANCESTORS, Ancestor, Role, Trust, verify_ancestry
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.protocol.intent import IntentKind
from arknode.protocol.psbt import Psbt
from arknode.protocol.schnorr import xonly
from arknode.protocol.script import subdust_script
from arknode.protocol.tx import Tx, TxOut
from arknode.storage.ancestry import COMMITMENTS, ancestor
from arknode.storage.balance import expiry_time
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.txn import View
from arknode.storage.wallet import SIGNERS, TERMS, TIP

WALKED_LEVELS = 4
"""Most payments end in known ancestors within this many requests. Then the chain is listed."""
PREFETCHED_LEVELS = 24
MAX_CONNECTOR_DEPTH = 16
MAX_COMMITMENTS = MAX_ANCESTORS // 2
"""Each brings at least a tree transaction and a checkpoint."""


def trusted_signers(view: View) -> frozenset[bytes]:
    return frozenset(map(bytes.fromhex, SIGNERS.keys(view)))


def _parents(psbts: Iterable[Psbt]) -> list[str]:
    return [txin.outpoint.txid for psbt in psbts for txin in psbt.tx.inputs]


class Tracer:
    """Verifies coins one after another, each building on what the earlier ones proved."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._ancestors: dict[str, Ancestor] = {}
        self._commitments: dict[str, Commitment] = {}
        self._sighted: dict[str, Commitment] = {}
        self._at_hand: dict[str, Psbt] = {}
        self._read: set[str] = set()
        """Ids that the store has been asked about. One stored since then is only verified again."""
        with env.store.read() as view:
            terms, tip = TERMS.need(view), TIP.get(view)
            self._dust, self._delegates = terms.dust, set(delegate_keys(view))
            self._trust = Trust(
                trusted_signers(view),
                terms.forfeit_key,
                env.policy.checkpoint_floor(terms.network),
                expiry_time(view, env.clock()),
                tip.header.block.height if tip else 0,
                min(terms.exit_delay.approx_seconds, env.policy.checkpoint_floor(terms.network)),
                env.policy.max_checkpoints,
            )

    def prefetch(self, vtxos: Sequence[IndexedVtxo]) -> None:
        """Ask for the ancestors of many coins together. What fails is left for `trace` to judge."""
        asked = {txid for vtxo in vtxos for txid in vtxo.commitments}
        wanted = self._unknown([vtxo.outpoint.txid for vtxo in vtxos], asked)
        with contextlib.suppress(ArknodeError, ProtocolError):
            for _ in range(PREFETCHED_LEVELS):
                if len(wanted) < 2 or len(self._at_hand) + len(wanted) > MAX_ANCESTORS:
                    return
                got = self._env.operator.virtual_txs(wanted)
                self._at_hand |= got
                wanted = self._unknown(_parents(got.values()), asked)

    def gather(self, vtxo: IndexedVtxo, txids: Iterable[str]) -> list[Psbt]:
        """As `shown`, for many at once: a request for each would run into the operator's limits."""
        wanted = list(dict.fromkeys(txids))
        if missing := [txid for txid in wanted if txid and txid not in self._at_hand]:
            with contextlib.suppress(IndexerPrivate, ProtocolError):  # `shown` says what is wrong.
                self._at_hand |= self._ask(vtxo, missing)
        return [self._at_hand[txid] for txid in wanted if txid in self._at_hand]

    def _ask(self, vtxo: IndexedVtxo, txids: Sequence[str]) -> dict[str, Psbt]:
        try:
            return self._env.operator.virtual_txs(txids)
        except IndexerPrivate:
            return self._env.operator.virtual_txs(txids, self.unlock(vtxo)[1])

    def offer(self, psbts: Iterable[Psbt]) -> None:
        """Transactions from elsewhere, to go before the indexer's. They are verified alike."""
        self._at_hand |= {psbt.txid: psbt for psbt in psbts}

    def trace(self, vtxo: IndexedVtxo) -> Provenance:
        """What must be stored for this coin, beyond the store and this tracer's earlier results."""
        try:
            found = self._verify(vtxo, [], "")
        except IndexerPrivate:
            found = self._verify(vtxo, *self.unlock(vtxo))
        except VerificationError as error:
            listed, token = self.unlock(vtxo) if error.code == Cause.MISSING_SIGNATURE else ([], "")
            if not token:
                raise
            found = self._verify(vtxo, listed, token)
        self._ancestors |= found.ancestors
        self._commitments |= found.commitments
        return found

    def unlock(self, vtxo: IndexedVtxo) -> tuple[list[str], str]:
        """Its ancestors and a token, from an indexer that shows only owners their transactions."""
        with self._env.store.read() as view:
            own = find_own(view, vtxo.script)
        if own is None:
            return [], ""
        proof = self._env.prove(IntentKind.GET_DATA, [Input(vtxo.outpoint, vtxo.amount, own.lock)])
        return self._env.operator.ancestors(vtxo.outpoint, proof, MAX_ANCESTORS)

    def shown(self, vtxo: IndexedVtxo, txid: str) -> Psbt:
        """Unverified: a transaction by which the indexer explains the spend of this coin."""
        found = self._at_hand if txid in self._at_hand else self._ask(vtxo, [txid])
        if txid not in found:
            raise VerificationError(f"the indexer does not show {txid}", "unproven_spend")
        return found[txid]

    def check_connector(self, vtxo: IndexedVtxo, txid: str) -> None:
        """A forfeit for a batch that never confirmed is void, and so is any intent proof."""
        for _ in range(MAX_CONNECTOR_DEPTH):
            if txid == vtxo.settled_by:
                return
            inputs = self.shown(vtxo, txid).tx.inputs
            if len(inputs) != 1:
                break
            txid = inputs[0].outpoint.txid
        message = f"{vtxo.spent_by} is not of batch {vtxo.settled_by}"
        raise VerificationError(message, "unproven_spend")

    def commitment(self, txid: str) -> Commitment:
        """From the chain, never from the operator."""
        if txid not in self._sighted:
            self._sighted[txid] = self._sight(txid)
        return self._sighted[txid]

    def _sight(self, txid: str) -> Commitment:
        chain, now = self._env.chain, int(self._env.clock())
        tx, sighting = chain.transaction(txid), chain.sighting(txid)
        if tx is None or sighting is None:
            message = f"commitment {txid} is neither in a block nor in the mempool"
            raise VerificationError(message, "commitment_unknown")
        block = sighting.block
        return Commitment(tx.serialize(witness=False), batch_start(now, block), block)

    def _verify(self, vtxo: IndexedVtxo, listed: list[str], token: str) -> Provenance:
        txid, fetched = vtxo.outpoint.txid, self._fetch(vtxo, listed, token)
        new, txs = dict[str, Commitment](), {}
        for id in self._roots(fetched):
            with self._env.store.read() as view:
                commitment = self._commitments.get(id) or COMMITMENTS.get(view, id)
            try:
                commitment = commitment or new.setdefault(id, self.commitment(id))
            except VerificationError:
                if id in vtxo.commitments:
                    raise
                continue  # A tree transaction that the indexer left out, as verifying will say.
            txs[id] = Tx.parse(commitment.raw)
        ancestors = verify_ancestry(txid, fetched, txs, self.known, self._trust)
        made_by = ancestors.get(txid) or self.known(txid)
        is_vtxo = made_by is not None and made_by.role is not Role.CHECKPOINT
        claimed = [TxOut(vtxo.amount, vtxo.script)]
        if vtxo.amount < self._dust:
            claimed.append(TxOut(vtxo.amount, subdust_script(vtxo.script)))
        output = made_by.tx.output(vtxo.outpoint.vout) if made_by and is_vtxo else None
        if output not in claimed:
            message = f"{vtxo.outpoint} does not pay {vtxo.amount} sat to our script"
            raise VerificationError(message, "amount_mismatch")
        return Provenance(ancestors, new, self._delegated(ancestors, fetched))

    def _delegated(self, ancestors: dict[str, Ancestor], psbts: dict[str, Psbt]) -> tuple[str, ...]:
        """Only a PSBT names its cosigners, so a stored ancestor could not tell."""
        if not self._delegates:
            return ()
        trees = (psbts[id] for id, each in ancestors.items() if each.role is Role.TREE)
        with self._env.store.read() as view:
            return tuple(
                psbt.txid
                for psbt in trees
                if not self._delegates.isdisjoint(map(xonly, psbt.inputs[0].cosigners))
                if any(find_own(view, output.script) for output in psbt.tx.outputs)
            )

    def _roots(self, fetched: dict[str, Psbt]) -> list[str]:
        """What the trees hang from. The indexer names just one commitment for each input."""
        trees = (psbt for psbt in fetched.values() if psbt.inputs and not psbt.inputs[0].leaves)
        roots = self._unknown([psbt.tx.inputs[0].outpoint.txid for psbt in trees], set(fetched))
        if len(roots) > MAX_COMMITMENTS:
            message = f"the coin descends from more than {MAX_COMMITMENTS} new commitments"
            raise VerificationError(message, Cause.ANCESTRY_TOO_LARGE)
        return roots

    def _fetch(self, vtxo: IndexedVtxo, listed: list[str], token: str) -> dict[str, Psbt]:
        operator, fetched, level = self._env.operator, dict[str, Psbt](), 0
        asked = set(vtxo.commitments)
        wanted = self._unknown([vtxo.outpoint.txid], asked)
        while wanted:
            is_asked = bool(token) or any(id not in self._at_hand for id in wanted)
            level += is_asked
            if is_asked and level == WALKED_LEVELS + 1:
                listed = listed or operator.ancestors(vtxo.outpoint, None, MAX_ANCESTORS)[0]
                wanted += self._unknown(listed, asked)
            if len(fetched) + len(wanted) > MAX_ANCESTORS + MAX_COMMITMENTS:
                message = f"the coin has more than {MAX_ANCESTORS} ancestors that are new to us"
                raise VerificationError(message, Cause.ANCESTRY_TOO_LARGE)
            answer = {id: self._at_hand[id] for id in wanted if id in self._at_hand and not token}
            if is_asked:
                answer |= operator.virtual_txs([id for id in wanted if id not in answer], token)
            got = [answer[txid] for txid in wanted if txid in answer]
            fetched |= {psbt.txid: psbt for psbt in got}
            wanted = self._unknown(_parents(got), asked)
        return fetched

    def _unknown(self, txids: Sequence[str], asked: set[str]) -> list[str]:
        fresh = [txid for txid in dict.fromkeys(txids) if txid not in asked]
        asked.update(fresh)
        if unread := [id for id in fresh if id not in self._ancestors and id not in self._read]:
            with self._env.store.read() as view:
                self._ancestors |= {id: found for id in unread if (found := ancestor(view, id))}
            self._read.update(unread)
        return [txid for txid in fresh if txid not in self._ancestors]

    def known(self, txid: str) -> Ancestor | None:
        return None if self._unknown([txid], set()) else self._ancestors[txid]
