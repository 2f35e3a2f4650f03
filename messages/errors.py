"""The errors that callers see. Each has a stable `code` and a one-line message."""

from __future__ import annotations

import enum
from typing import ClassVar


class Cause(enum.StrEnum):
    """The codes that an actor decides by. Any other code is only passed on to the caller."""

    ACTOR_FAILED = "actor_failed"
    AMOUNT_TOO_HIGH = "amount_too_high"
    AMOUNT_TOO_LOW = "amount_too_low"
    ANCESTRY_TOO_LARGE = "ancestry_too_large"
    AWAITING_APPROVAL = "awaiting_approval"
    BUSY = "busy"
    CANCELLED = "cancelled"
    CHANGE_TOO_SMALL = "change_too_small"
    COMMITMENT_REPLAYED = "commitment_replayed"
    DEPOSIT_EXPIRED = "deposit_expired"
    DUST = "dust"
    FEE_COIN_BUSY = "fee_coin_busy"
    FEE_TOO_HIGH = "fee_too_high"
    INPUTS_GONE = "inputs_gone"
    INSUFFICIENT_FUNDS = "insufficient_funds"
    INVALID_PSBT_INPUT = "invalid_psbt_input"
    MISSING_SIGNATURE = "missing_signature"
    NO_FEE_RATE = "no_fee_rate"
    NOT_FOUND = "not_found"
    ONCHAIN_OUTPUT_MISSING = "onchain_output_missing"
    OUTPUT_MISSING = "output_missing"
    SIGNER_RETIRED = "signer_retired"
    SWEPT = "swept"
    TOO_HEAVY = "too_heavy"
    UNECONOMIC_EXIT = "uneconomic_exit"
    UNPUBLISHABLE = "unpublishable"


SIGNER_WAITS = {
    "signer_unreachable": "the signer",
    "signer_outdated": "the signer",
    "awaiting_approval": "approval at the signer",
}
"""The codes by which a signer says "later", with what work then waits for."""


class ArknodeError(Exception):
    """Base of every error that the node raises on purpose."""

    codes: ClassVar[tuple[str, ...]] = ("error",)
    """The codes that rebuild as this class; the first is its default."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = str(code or self.codes[0])


class Refused(ArknodeError):
    """An actor's considered "no". Nothing changed, and the request is never retried."""

    codes: ClassVar[tuple[str, ...]] = ("refused",)


class InvalidInput(Refused, ValueError):
    """An address, amount, file or argument that cannot be used."""

    codes = ("invalid_input",)


class InsufficientFunds(Refused):
    """The wallet does not hold that much."""

    codes = ("insufficient_funds",)


class FundsLocked(Refused):
    """The wallet holds the coins, but they are not free to spend now."""

    codes = ("funds_locked",)


class FeeTooHigh(Refused):
    """The fee would pass the cap."""

    codes = ("fee_too_high",)


class KeyConflict(Refused):
    """An idempotency key was used before for a different request."""

    codes = ("key_conflict",)


class NotFound(Refused):
    """No such operation, coin or actor."""

    codes = ("not_found",)


class Unauthorized(Refused):
    """The token is missing, unknown or revoked."""

    codes = ("unauthorized",)


class Forbidden(Refused):
    """The token may not do that."""

    codes: ClassVar[tuple[str, ...]] = ("forbidden", "destination_forbidden", "assets_forbidden")


def assets_forbidden(token: str) -> Forbidden:
    message = f"token {token} has limits, which count only sats, so it parts with no asset"
    return Forbidden(message, "assets_forbidden")


class OverLimit(Forbidden):
    """It would pass one of the token's caps."""

    codes = ("over_limit",)


class WatchOnly(Refused):
    """It needs a key, and the wallet has neither a seed nor a signer."""

    codes = ("watch_only",)

    @classmethod
    def lacking(cls, what: str) -> WatchOnly:
        remedy = "use the wallet that has the seed, or give this one a signer"
        return cls(f"the wallet is watch-only, and {what} needs a key: {remedy}")


class Overloaded(Refused):
    """Too much mail is waiting. Nothing was stored; try again later."""

    codes = ("overloaded",)


class Unreachable(ArknodeError):
    """No usable answer came. The request may or may not have taken effect."""

    codes: ClassVar[tuple[str, ...]] = (
        "unreachable",
        "operator_unreachable",
        "chain_unreachable",
        *SIGNER_WAITS,
    )


class RateLimited(Unreachable):
    """The server said "slow down", so the request had no effect. Wait `retry_after` seconds."""

    codes = ()  # Callers see it as any other outage of that server.

    def __init__(self, message: str, code: str, retry_after: float) -> None:
        super().__init__(message, code)
        self.retry_after = retry_after


class SignerWait(RateLimited):
    """Nothing was signed, and work waits: the signer is away, or holds it for approval."""

    def __init__(
        self, message: str, code: str = "signer_unreachable", retry_after: float = 5
    ) -> None:
        super().__init__(message, code, retry_after)

    @classmethod
    def after(cls, waited: float, message: str, code: str = "signer_unreachable") -> SignerWait:
        """The longer that it has lasted, the less often it is asked about."""
        return cls(message, code, min(60.0, max(2.0, waited / 5)))


class SignerRefused(Refused):
    """The signer will not sign it, so the operation fails if it still can."""

    codes = ("signer_refused", "signer_denied")


class OperationFailed(ArknodeError):
    """An operation ended without moving its money. `code` names the cause."""

    codes = ("operation_failed",)


class Timeout(ArknodeError, TimeoutError):
    """The caller stopped waiting. The work itself goes on."""

    codes = ("timeout",)


class ActorFailed(ArknodeError):
    """An actor crashed on a message until the message became a dead letter."""

    codes = ("actor_failed",)


class StoreError(ArknodeError):
    """The store is missing, damaged, too new, or cannot be written."""

    codes = ("store_error", "store_missing", "store_damaged", "store_too_new", "disk_full")


class AlreadyRunning(ArknodeError):
    """Another node has this directory."""

    codes = ("already_running",)


class NotRunning(ArknodeError):
    """The node is closed, or none is running in this directory."""

    codes = ("not_running",)


class WrongPassphrase(ArknodeError):
    """The key file needs a passphrase, or another one."""

    codes = ("wrong_passphrase", "passphrase_required")


def error_for(code: str, message: str, default: type[ArknodeError] = Refused) -> ArknodeError:
    """Rebuild an error that crossed the store as a code and a message."""
    classes: list[type[ArknodeError]] = [ArknodeError]
    for cls in classes:
        if cls.__module__ == __name__ and code in cls.codes:
            return cls(message, code)
        classes += cls.__subclasses__()
    return default(message, code)
