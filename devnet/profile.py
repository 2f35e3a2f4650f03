"""How kind a devnet is: its operator's terms, its explorer, its blocks and its rate limits."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, get_args

from arknode.devnet.errors import DevnetError
from arknode.devnet.esplora import Dialect
from arknode.devnet.operator import Settings
from arknode.protocol.fees import FeePrograms


@dataclass(frozen=True, slots=True)
class Profile:
    settings: Settings = field(default_factory=Settings)
    dialect: Dialect = "electrs"
    block_seconds: float = 0
    """If set, a block comes this often, by the devnet's clock."""
    explorer_limit: int = 0
    """If set, the requests that one client may make in an hour."""
    operator_limit: int = 0
    """If set, the requests that one client may make in ten seconds."""
    retired_signer: bool = False
    """The operator lists a deprecated signer whose cutoff has passed."""

    def __post_init__(self) -> None:
        if self.dialect not in get_args(Dialect):
            raise DevnetError(f"unknown dialect {self.dialect!r}: choose electrs or mempool")
        if self.block_seconds and not 1 <= self.block_seconds < math.inf:
            raise DevnetError("block_seconds must be at least 1, or 0 for no timed blocks")
        if min(self.explorer_limit, self.operator_limit) < 0:
            raise DevnetError("a rate limit is a number of requests, or 0 for none")

    @staticmethod
    def of(like: str | None = None, settings: Settings | None = None, **traits: Any) -> Profile:
        """The named profile or the default one, then these settings, then single traits."""
        if like is not None and like not in PROFILES:
            raise DevnetError(f"a devnet can be like {' or '.join(PROFILES)}, not {like!r}")
        base = PROFILES[like] if like else Profile()
        return base.changed(settings=settings or base.settings).changed(**traits)

    def changed(self, **traits: Any) -> Profile:
        """Each name is that of a field, here or in the operator's settings."""
        names = {each.name for each in fields(Settings)}
        terms = {name: traits.pop(name) for name in names & traits.keys()}
        if unknown := sorted(traits.keys() - {each.name for each in fields(self)}):
            raise DevnetError(f"a devnet has no trait or setting named {unknown[0]!r}")
        profile = replace(self, **traits)
        return replace(profile, settings=replace(profile.settings, **terms)) if terms else profile


MAINNET = Profile(
    Settings(
        batch_expiry=2_591_744,
        exit_delay=605_184,
        checkpoint_delay=605_184,
        boarding_delay=7_776_256,
        session_seconds=60,
        vtxo_max_amount=50_000_000,
        utxo_max_amount=50_000_000,
        max_expiry_gap=2_505_216,
        fees=FeePrograms(
            offchain_input="inputType == 'vtxo' && now() - birth < 86400.0 ? amount * 0.002 : 0.0",
            onchain_output="200.0",
        ),
        offboard=False,
        error_details=False,
    ),
    dialect="mempool",
    block_seconds=600,
    explorer_limit=700,
    operator_limit=100,  # The real proxy's threshold is not published; its answer is known.
    retired_signer=True,
)

PROFILES = {"mainnet": MAINNET}
