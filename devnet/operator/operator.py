"""The operator as its owner sees it."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from arknode.devnet.chain import BURIED, Chain
from arknode.devnet.clock import Clock, earliest
from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.asset_index import AssetIndex
from arknode.devnet.operator.batch_index import BatchIndex
from arknode.devnet.operator.batches import Batches
from arknode.devnet.operator.context import Context, Service
from arknode.devnet.operator.errors import Refusal, Status
from arknode.devnet.operator.info import Info
from arknode.devnet.operator.intents import Intents
from arknode.devnet.operator.issuer import Stranger, issue
from arknode.devnet.operator.notes import Notes
from arknode.devnet.operator.offboards import Offboards
from arknode.devnet.operator.payments import Payments
from arknode.devnet.operator.records import Intent, Vtxo
from arknode.devnet.operator.router import Router
from arknode.devnet.operator.settings import Settings
from arknode.devnet.operator.settlement import grant, publish_withheld
from arknode.devnet.operator.subscriptions import Subscriptions
from arknode.devnet.operator.tx_index import TxIndex
from arknode.devnet.operator.vtxo_index import VtxoIndex
from arknode.devnet.operator.watcher import Watcher
from arknode.devnet.wire import Request, Response, Stream
from arknode.protocol.assets import Assets
from arknode.protocol.errors import ProtocolError
from arknode.protocol.script import is_p2tr
from arknode.protocol.tx import Tx, TxOut

S = TypeVar("S", bound=Service)


class Operator:
    """It has no thread or socket: call `handle`, and `tick` whenever `next_deadline` has come.

    The same clock, generator and calls give the same bytes. With a directory, whatever it has
    answered or announced is on disk.
    """

    def __init__(
        self,
        chain: Chain,
        clock: Clock,
        rng: random.Random,
        settings: Settings | None = None,
        directory: Path | None = None,
    ) -> None:
        context = self._context = Context(chain, clock, rng, settings or Settings(), directory)
        self.records, self.faults, self.keys = context.records, context.faults, context.keys
        self.running = True
        self._router = Router()
        self._services: list[Service] = []
        self._indexer_requests = 0
        self._info = self.extend(Info)
        self.extend(Watcher)  # Before batches, so that a lost commitment keeps its coins.
        self._intents = self.extend(Intents)
        self.extend(lambda context: Batches(context, self._intents))
        self._payments = self.extend(Payments)
        for service in (VtxoIndex, TxIndex, BatchIndex, AssetIndex, Subscriptions):
            self.extend(service)
        self._notes = self.extend(Notes)
        self.offboards = self.extend(Offboards)
        self._info.extensions = self.offboards.advertisement
        self.records.commit()

    def extend(self, make: Callable[[Context], S]) -> S:
        """Add a service, whose routes are served and whose deadlines are kept from now on."""
        service = make(self._context)
        self._services.append(service)
        self._router.add(service.routes())
        return service

    @property
    def settings(self) -> Settings:
        return self._context.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._context.settings = settings

    def configure(self, **changes: Any) -> None:
        """Change some settings while it runs."""
        self.settings = replace(self.settings, **changes)

    @property
    def queued(self) -> list[Intent]:
        """The intents that wait for a batch, oldest first."""
        return [waiting.intent for waiting in self._intents.queue.values()]

    def handle(self, request: Request) -> Response | Stream:
        longest = self.faults.max_url_length
        if longest and len(f"{request.path}?{urlencode(request.query)}") > longest:
            return Response.text("URI Too Long", 414)
        try:
            self._check_reachable(request)
            handler, call = self._router.resolve(request)
            self._info.check_headers(request.path, request.headers)
            answer = handler(call)
            return answer if isinstance(answer, Stream) else Response.json(answer)
        except Refusal as refusal:
            return refusal.response(detailed=self.settings.error_details)
        finally:
            self.records.commit()

    def _check_reachable(self, request: Request) -> None:
        if not self.running:
            raise Status.UNAVAILABLE("the operator is stopped")
        if self.faults.throttle_every and request.path.startswith("/v1/indexer/"):
            self._indexer_requests += 1
            if self._indexer_requests % self.faults.throttle_every == 0:
                raise Status.RESOURCE_EXHAUSTED("too many requests")

    def tick(self) -> None:
        if self.running:
            for service in self._services:
                service.tick()
            self.records.commit()

    def next_deadline(self) -> float | None:
        return earliest(*self._services) if self.running else None

    def stop(self) -> None:
        """Go down as in a crash: streams, queued intents and the running batch are lost."""
        self.running = False
        for hub in self._context.feeds.hubs:
            hub.forget()
        for service in self._services:
            service.reset()
        self._context.holds.clear()
        self.records.commit()

    def start(self) -> None:
        self.running = True

    def close(self) -> None:
        self.stop()
        self.records.close()

    def grant(
        self,
        outputs: Sequence[TxOut],
        confirmations: int = BURIED,
        per_leaf: int = 1,
        assets: Assets | None = None,
    ) -> list[Vtxo]:
        """Make one real batch with a VTXO for each output, in order, and mine it this deep.

        Each carries `assets`, amounts by asset id, through the packet in its leaf.
        """
        self._check_gifts(outputs)
        try:
            vtxos = grant(self._context, outputs, per_leaf, assets or {})
        except ProtocolError as error:
            raise DevnetError(f"cannot make this grant: {error}") from error
        if confirmations:
            self._context.chain.mine(confirmations)
        return vtxos

    def issue(
        self, output: TxOut, *amounts: int, metadata: Mapping[str, str] | None = None
    ) -> Vtxo:
        """Have a stranger pay `output` out of round, issuing to it a new asset for each amount."""
        self._check_gifts([output])
        try:
            return issue(self._context, self._payments, output, amounts, metadata or {})
        except (ProtocolError, Refusal) as error:
            raise DevnetError(f"cannot issue these assets: {error}") from error

    def note(self, sats: int) -> str:
        """Mint a note."""
        text = self._notes.mint(sats)
        self.records.commit()
        return text

    def stranger(self, sats: int) -> Stranger:
        """One who is granted a coin now, to pay out of round later."""
        return Stranger(self._context, self._payments, sats)

    def _check_gifts(self, outputs: Sequence[TxOut]) -> None:
        dust = self.settings.dust
        if not outputs or not all(is_p2tr(each.script) and each.amount >= dust for each in outputs):
            raise DevnetError(f"a grant needs taproot outputs of at least {dust} sats")

    @property
    def withheld(self) -> list[Tx]:
        """The signed commitments that `faults.withhold_commitment` kept back, oldest first."""
        batches = (self.records.batches[batch_id] for batch_id in self.records.withheld.values())
        return [batch.commitment for batch in batches if batch.commitment]

    def publish_withheld(self, txid: str) -> list[Vtxo]:
        """Broadcast one of them after all, index its batch, and enforce its forfeits."""
        return publish_withheld(self._context, txid)

    def rotate_signer(self, cutoff: int = 0) -> None:
        """Take a new signer key. The old one is honoured until `cutoff`, or for ever if 0."""
        self.keys.rotate(cutoff)
        self.records.commit()

    def change_forfeit_address(self) -> None:
        """Forfeits that were signed for the old one, as a delegate's are, become void."""
        self.keys.move_forfeits()
        self.records.commit()

    def forget_subscriptions(self) -> None:
        """Lose every script subscription, once."""
        self._context.feeds.scripts.forget()
