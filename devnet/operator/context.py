"""What the parts of the operator share, and the shape of a part."""

from __future__ import annotations

import random
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from arknode.devnet.chain import Chain
from arknode.devnet.clock import Clock
from arknode.devnet.operator.errors import Code
from arknode.devnet.operator.faults import Faults
from arknode.devnet.operator.feeds import Feeds
from arknode.devnet.operator.fields import Call, Json
from arknode.devnet.operator.holds import Holds
from arknode.devnet.operator.keys import Keys
from arknode.devnet.operator.records import Conviction, Records
from arknode.devnet.operator.serving import Serving
from arknode.devnet.operator.settings import Settings
from arknode.devnet.operator.wallet import Wallet
from arknode.devnet.wire import Stream
from arknode.protocol.delay import Delay
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import check_accepted, sweep_script

Handler = Callable[[Call], Json | Stream]
Routes = Mapping[str, Handler]
"""By method and path, as in "GET /v1/thing/*". Each `*` matches one segment."""


class Context:
    def __init__(
        self,
        chain: Chain,
        clock: Clock,
        rng: random.Random,
        settings: Settings,
        directory: Path | None,
    ) -> None:
        self.chain, self.now, self.rng, self.settings = chain, clock.now, rng, settings
        self.faults = Faults()
        self.holds = Holds()
        self.records = Records(directory, clock.now)
        self.keys = Keys(self.records.meta, rng)
        self.wallet = Wallet(chain, self.keys, self.records, self.holds)
        self.serving = Serving(self.records, self.keys, self.faults)
        self.feeds = Feeds(clock.now, self.serving, self.faults)

    def new_id(self) -> str:
        return str(uuid.UUID(bytes=self.rng.randbytes(16), version=4))

    @property
    def checkpoint_script(self) -> bytes:
        return sweep_script(self.keys.forfeit, Delay.from_api(self.settings.checkpoint_delay))

    def check_script(self, tree: TapTree, min_delay: int, *, require_exit: bool = True) -> None:
        """Raise `ScriptError` unless a coin with this script may be spent now."""
        signers = self.keys.honoured(self.now())
        check_accepted(tree, signers, Delay.from_api(min_delay), require_exit=require_exit)

    def convict(self, scripts: Iterable[bytes], batch_id: str, reason: str) -> None:
        conviction = Conviction(batch_id, reason, self.now() + self.settings.ban_seconds)
        for script in dict.fromkeys(scripts):
            self.records.convictions.put(script.hex(), (*self._convictions(script), conviction))

    def check_not_banned(self, script: bytes) -> None:
        active = self._convictions(script)
        if 0 < self.settings.ban_threshold <= len(active):
            reasons = ", ".join(conviction.reason for conviction in active)
            raise Code.VTXO_BANNED(
                f"script {script.hex()} is banned by {len(active)} convictions: {reasons}"
            )

    def _convictions(self, script: bytes) -> list[Conviction]:
        convictions = self.records.convictions.get(script.hex(), ())
        return [each for each in convictions if each.expires_at > self.now()]


class Service:
    """One part of the operator. Changed records are committed after each request and tick."""

    def __init__(self, context: Context) -> None:
        self.context = context

    def routes(self) -> Routes:
        return {}

    def tick(self) -> None:
        """Do what is due."""

    def next_deadline(self) -> float | None:
        return None

    def reset(self) -> None:
        """Lose what a restart would lose."""
