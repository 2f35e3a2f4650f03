"""The operator's terms, as a host program or a user reads them."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from arknode.api.views import Json, as_json
from arknode.messages.operator import Terms
from arknode.protocol.delay import DAY
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeeInput, FeeOutput
from arknode.storage.balance import LIVE_CATEGORIES
from arknode.storage.coins import coins_in
from arknode.storage.txn import View
from arknode.storage.wallet import EXPIRY_GAP, TERMS

EXAMPLE_SATS = 100_000
_USUAL_LIFETIME = 7 * DAY
_SCRIPT = b"\x51\x20" + bytes(32)


@dataclass(frozen=True, slots=True)
class OperatorInfo:
    """Amounts are sats, times Unix seconds, and lengths of time seconds. None means no limit."""

    network: str
    version: str
    signer: str
    deprecated_signers: dict[str, int]
    """Each retired key, with its cutoff or zero."""
    dust: int
    min_vtxo: int
    max_vtxo: int | None
    min_utxo: int
    max_utxo: int | None
    max_weight: int
    exit_delay: int
    boarding_delay: int
    delay_unit: str
    """`seconds` or `blocks`: what the two delays count."""
    session_seconds: int
    batch_lifetime: int | None
    """Operators do not announce it, so it is read from a coin. None until the wallet has one."""
    expiry_gap: int | None
    """The most time that a coin may have left to join a batch, if a refusal has named that."""
    next_session: int | None
    session_period: int | None
    offboard: bool
    """Whether it pays on chain without a round."""
    fee_programs: dict[str, str]
    example_fees: dict[str, int]
    """For 100,000 sat: to board, to refresh when new and when due, and to leave when due."""

    @property
    def ways_on_chain(self) -> tuple[str, ...]:
        return ("at once", "in a round") if self.offboard else ("in a round",)

    def as_json(self) -> Json:
        return as_json(self)


def read_operator(view: View, now: float) -> OperatorInfo:
    terms = TERMS.need(view)
    lifetimes = (
        coin.vtxo.lifetime for category in LIVE_CATEGORIES for coin in coins_in(view, category)
    )
    lifetime, schedule = next(lifetimes, None), terms.schedule
    return OperatorInfo(
        network=terms.network.value,
        version=terms.version,
        signer=terms.signer.hex(),
        deprecated_signers={old.key.hex(): old.cutoff for old in terms.deprecated},
        dust=terms.dust,
        min_vtxo=terms.min_vtxo,
        max_vtxo=terms.max_vtxo,
        min_utxo=terms.min_utxo,
        max_utxo=terms.max_utxo,
        max_weight=terms.max_weight,
        exit_delay=terms.exit_delay.value,
        boarding_delay=terms.boarding_delay.value,
        delay_unit="seconds" if terms.exit_delay.in_seconds else "blocks",
        session_seconds=terms.session_seconds,
        batch_lifetime=lifetime,
        expiry_gap=EXPIRY_GAP.get(view, "seconds") or None,
        next_session=schedule.start(now) if schedule else None,
        session_period=schedule.period if schedule else None,
        offboard=terms.offboard is not None,
        fee_programs=asdict(terms.fees),
        example_fees=_examples(terms, int(now), lifetime or _USUAL_LIFETIME),
    )


def _examples(terms: Terms, now: int, lifetime: int) -> dict[str, int]:
    """Empty if the programs cannot be run. They are shown all the same."""
    left = min(DAY, lifetime // 2)
    new = FeeInput(EXAMPLE_SATS, now + lifetime, now)
    due = FeeInput(EXAMPLE_SATS, now + left, now + left - lifetime)
    vtxo, utxo = (FeeOutput(EXAMPLE_SATS, _SCRIPT, onchain) for onchain in (False, True))
    fee = terms.fees.registration_fee
    try:
        return {
            "board": fee([], [EXAMPLE_SATS], [vtxo], now=now),
            "refresh_new": fee([new], [], [vtxo], now=now),
            "refresh_due": fee([due], [], [vtxo], now=now),
            "leave": fee([due], [], [utxo], now=now),
        }
    except ProtocolError:
        return {}
