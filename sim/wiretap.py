"""The invariants that are judged as each request leaves a node."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from arknode.actors.scripts import find_own
from arknode.adapters.transport import Request
from arknode.audit.paths import PathChecker
from arknode.messages.actions import Kind
from arknode.messages.coins import Live
from arknode.messages.delegation import Sending
from arknode.protocol import delegation
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim.secrets import Secrets
from arknode.sim.violation import Violation
from arknode.sim.wallet import SimNode
from arknode.sim.world import World
from arknode.storage.actions import ACTIONS
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import find_coin
from arknode.storage.delegation import MANDATES, delegating
from arknode.storage.offboards import OPEN_OFFBOARDS
from arknode.storage.rounds import ENDED_ROUNDS, OPEN_ROUNDS
from arknode.storage.txn import View


class Sender(Protocol):
    name: str
    node: SimNode
    secrets: Secrets


class Wiretap:
    def __init__(self, world: World, digest: Callable[[bytes], None], verified: set[bytes]) -> None:
        self._world, self._digest, self._verified = world, digest, verified
        self._nonces: dict[str, tuple[str, str]] = {}
        self._partials: dict[tuple[str, str, str], str] = {}
        self._promises: dict[Outpoint, list[tuple[str, Tx]]] = {}
        """For each coin: who signed it away, and the transaction that would make that count."""
        self._batches: set[str] = set()

    def forgive(self, coins: Iterable[Outpoint], *, mirrored: bool) -> None:
        """What a lost disk signed, its successor cannot know. Only a batch outruns a mirror."""
        for outpoint in coins:
            made = self._promises.pop(outpoint, ())
            if mirrored:
                self._promises[outpoint] = [it for it in made if it[1].txid not in self._batches]

    def watch(self, user: Sender, request: Request) -> None:
        self._digest(f"{user.name} {request.path} {request.query}".encode())
        if not request.body:
            return
        self._digest(request.body)
        user.secrets.check(request.body, f"a request to {request.path}")
        match request.path:
            case "/v1/batch/tree/submitNonces":
                self._check_nonces(json.loads(request.body))
            case "/v1/batch/tree/submitSignatures":
                self._check_partials(json.loads(request.body))
            case "/ext/offboard/v1/finish":
                with user.node.process.store.read() as view:
                    self._check_offboard(view, json.loads(request.body))
            case "/v1/batch/submitForfeitTxs":
                with user.node.process.store.read() as view:
                    self._check_forfeits(view, json.loads(request.body))
            case "/v1/delegate":
                with user.node.process.store.read() as view:
                    self._check_delegated(view, json.loads(request.body))
            case "/v1/tx/finalize":
                with user.node.process.store.read() as view:
                    self._check_checkpoints(view, json.loads(request.body))

    def _check_nonces(self, body: dict[str, Any]) -> None:
        for txid, nonce in body["treeNonces"].items():
            use = (body["batchId"], txid)
            if self._nonces.setdefault(nonce, use) != use:
                raise Violation("nonce_reuse", f"the nonce {nonce[:16]} went into two sessions")

    def _check_partials(self, body: dict[str, Any]) -> None:
        for txid, partial in body["treeSignatures"].items():
            nonce = (body["batchId"], body["pubkey"], txid)
            if self._partials.setdefault(nonce, partial) != partial:
                raise Violation("nonce_reuse", f"one nonce made two signatures for {txid}")

    def _check_offboard(self, view: View, body: dict[str, Any]) -> None:
        attempts = (each for state in OPEN_OFFBOARDS.values(view) for each in state.attempts)
        attempt = next((each for each in attempts if each.txid == body["txid"]), None)
        if attempt is None:
            raise Violation("forfeit_before_store", f"no stored offboard expects {body['txid']}")
        for forfeit in map(Psbt.from_base64, body["signedForfeitTxs"]):
            self._promise(view, forfeit.tx.inputs[0].outpoint, Tx.parse(attempt.raw))

    def _check_forfeits(self, view: View, body: dict[str, Any]) -> None:
        under_way = list(OPEN_ROUNDS.values(view))
        for forfeit in map(Psbt.from_base64, body["signedForfeitTxs"]):
            coin = forfeit.tx.inputs[0].outpoint
            rounds = itertools.chain(under_way, ENDED_ROUNDS.values(view))
            ours = (r for r in rounds if r.attempts and coin in (c.outpoint for c in r.forfeits))
            if (round := next(ours, None)) is None:
                raise Violation("forfeit_before_store", f"no stored round signs {coin} away")
            attempt = round.attempts[-1]
            pairs = zip(attempt.outpoints, round.outputs, strict=True)
            self._check_paths(view, (at.txid for at, output in pairs if not output.onchain), coin)
            self._batches.add(attempt.txid)
            self._promise(view, coin, self._commitment(view, attempt.txid))

    def _check_delegated(self, view: View, body: dict[str, Any]) -> None:
        """It promises the coins only for their replacements, so it bars no later promise."""
        request = delegation.Request.from_json(body)
        stored = (each.phase for each in MANDATES.values(view) if each.proof_txid == request.id)
        if not any(isinstance(it, Sending) and json.loads(it.body) == body for it in stored):
            raise Violation("forfeit_before_store", f"request {request.id} is not stored as sent")
        paid = sum(out.amount for out in request.outputs if not find_own(view, out.script))
        if paid > delegating(view).max_fee:
            raise Violation("fees", f"request {request.id} pays {paid} sat to others")
        for outpoint in request.outpoints:
            coin = find_coin(view, outpoint)
            if not (coin and isinstance(coin.state, Live)):
                raise Violation("promised_twice", f"{outpoint} was delegated while it was in use")
            self._check_unpromised(view, outpoint, "a delegate", None)

    def _check_checkpoints(self, view: View, body: dict[str, Any]) -> None:
        for checkpoint in map(Psbt.from_base64, body["finalCheckpointTxs"]):
            coin = checkpoint.tx.inputs[0].outpoint
            self._check_paths(view, [body["arkTxid"]], coin)
            self._promise(view, coin, checkpoint.tx)

    def _check_paths(self, view: View, txids: Iterable[str], coin: Outpoint) -> None:
        checker = PathChecker(view, self._verified)
        try:
            for txid in txids:
                checker.check(txid)
        except ProtocolError as error:
            message = f"{coin} was signed away, yet for its replacement {error}"
            raise Violation("forfeit_before_store", message) from None

    def _commitment(self, view: View, txid: str) -> Tx:
        return Tx.parse(COMMITMENTS.need(view, txid).raw)

    def _promise(self, view: View, outpoint: Outpoint, condition: Tx) -> None:
        coin = find_coin(view, outpoint)
        holder = coin.holder if coin else ""
        self._check_unpromised(view, outpoint, holder, condition)
        self._promises.setdefault(outpoint, []).append((holder, condition))

    def _check_unpromised(
        self, view: View, outpoint: Outpoint, holder: str, condition: Tx | None
    ) -> None:
        for rival, tx in self._promises.get(outpoint, ()):
            other = holder and rival != holder and tx != condition
            if other and not (self._is_void(tx) or _voids(view, holder, rival)):
                message = f"{outpoint} was signed away for {rival}, and again for {holder}"
                raise Violation("promised_twice", message)

    def _is_void(self, tx: Tx) -> bool:
        chain = self._world.chain
        spends = (chain.outspend(txin.outpoint) for txin in tx.inputs)
        return any(s and s.txid != tx.txid and chain.confirmations(s.txid) for s in spends)


def _voids(view: View, holder: str, rival: str) -> bool:
    """A refresh pays nobody, and is the way to make an offboard's forfeits worthless."""
    action = ACTIONS.get(view, holder)
    return bool(action and action.kind is Kind.REFRESH and OPEN_OFFBOARDS.has(view, rival))
