"""The operator's terms."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.schedule import SessionSchedule
from arknode.protocol.delay import Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeePrograms
from arknode.protocol.offboard import FeeSchedule

UNLIMITED = -1


@dataclass(frozen=True, slots=True)
class Settings:
    """Delays are as in the API: blocks below 512, and from there seconds in multiples of 512."""

    batch_expiry: int = 604_672
    exit_delay: int = 86_528
    boarding_delay: int = 7_776_256
    checkpoint_delay: int = 86_528

    session_seconds: int = 30
    min_intents: int = 1  # A batch waits for this many, but at most `gather_seconds`.
    gather_seconds: float = 10
    max_intents: int = 128
    # arkd gives an intent that only leaves an empty leaf in the tree. That puts a second dust
    # output in the leaf's parent, which then cannot be relayed, so it is off unless asked for.
    empty_leaves: bool = False

    fees: FeePrograms = field(default_factory=FeePrograms)
    dust: int = 330
    vtxo_min_amount: int = 330  # Below `dust`, this allows sub-dust outputs.
    vtxo_max_amount: int = UNLIMITED
    utxo_min_amount: int = 330
    utxo_max_amount: int = UNLIMITED
    max_tx_weight: int = 40_000
    max_op_return_outputs: int = 3
    max_expiry_gap: int = 0  # If set, a batch refuses a VTXO with more seconds left than this.

    offboard: bool = True  # Off, it is as arkd: the extension is neither advertised nor served.
    offboard_fees: FeeSchedule = field(default_factory=FeeSchedule)
    blocked_scripts: tuple[bytes, ...] = ()  # Destinations that no offboard may pay.

    ban_threshold: int = 3  # Active convictions that ban a script; 0 bans nobody.
    ban_seconds: int = 300

    min_version: str = "0.9.9"
    require_version: bool = False
    require_digest: bool = False
    indexer: Literal["public", "withheld", "private"] = "public"

    sweep: bool = True
    react_to_fraud: bool = True
    rebroadcast: bool = True

    schedule: SessionSchedule | None = None  # If set, batches start only in its windows.
    error_details: bool = True  # Off, only the text of a refusal holds its name and code.

    def __post_init__(self) -> None:
        delays = (self.batch_expiry, self.exit_delay, self.boarding_delay, self.checkpoint_delay)
        try:
            units = {Delay.from_api(delay).in_seconds for delay in delays}
            if not self.fees.is_free:
                self.fees.check()
        except ProtocolError as error:
            raise DevnetError(f"invalid operator settings: {error}") from error
        problems = {
            "the four delays must all count blocks or all count seconds": len(units) > 1,
            "session_seconds must be at least 1": self.session_seconds < 1,
            "max_expiry_gap must not be negative": self.max_expiry_gap < 0,
            "min_intents must be from 1 to max_intents": not (
                1 <= self.min_intents <= self.max_intents
            ),
            "indexer must be public, withheld or private": self.indexer
            not in ("public", "withheld", "private"),
            "min_version must look like 0.9.9": parse_version(self.min_version) is None,
        }
        for problem, found in problems.items():
            if found:
                raise DevnetError(f"invalid operator settings: {problem}")


def parse_version(text: str) -> tuple[int, ...] | None:
    match = re.fullmatch(r"v?(\d{1,9})(?:\.(\d{1,9})(?:\.(\d{1,9}).*)?)?", text)
    return match and tuple(int(part or 0) for part in match.groups())
