"""Refusals, in the shape arkd's REST gateway gives them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, IntEnum

from arknode.devnet.wire import Response


class Status(IntEnum):
    """The gRPC status, which is the outer `code` of an error body."""

    INVALID_ARGUMENT = 3
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14

    def __call__(self, message: str) -> Refusal:
        """A refusal without details, as arkd gives for a request it cannot parse."""
        return Refusal(self, message)


_HTTP = {
    Status.INVALID_ARGUMENT: 400,
    Status.NOT_FOUND: 404,
    Status.ALREADY_EXISTS: 409,
    Status.RESOURCE_EXHAUSTED: 429,
    Status.FAILED_PRECONDITION: 400,
    Status.ABORTED: 409,
    Status.UNIMPLEMENTED: 501,
    Status.INTERNAL: 500,
    Status.UNAVAILABLE: 503,
}


class Code(Enum):
    """arkd's own error numbers. Those from 1000 belong to the offboard extension."""

    INTERNAL_ERROR = 0, Status.INTERNAL
    INVALID_ARK_PSBT = 1
    INVALID_CHECKPOINT_PSBT = 2
    INVALID_PSBT_MISSING_INPUT = 3
    VTXO_ALREADY_REGISTERED = 4, Status.ALREADY_EXISTS
    INVALID_PSBT_INPUT = 5
    VTXO_ALREADY_SPENT = 6
    VTXO_ALREADY_UNROLLED = 7
    VTXO_RECOVERABLE = 8
    INVALID_VTXO_SCRIPT = 10
    FORFEIT_CLOSURE_LOCKED = 11, Status.FAILED_PRECONDITION
    MALFORMED_ARK_TX = 13
    AMOUNT_TOO_HIGH = 14
    AMOUNT_TOO_LOW = 15
    CHECKPOINT_MISMATCH = 16
    ARK_TX_MISMATCH = 17
    INVALID_SIGNATURE = 18
    TX_NOT_FOUND = 19, Status.NOT_FOUND
    INVALID_INTENT_TIMERANGE = 20
    INVALID_INTENT_MESSAGE = 21
    INVALID_INTENT_PSBT = 22
    INVALID_INTENT_PROOF = 23
    INVALID_PKSCRIPT = 24
    CONFIRMATION_SESSION_NOT_STARTED = 25
    INVALID_FORFEIT_TXS = 26
    INVALID_BOARDING_INPUT_SIG = 27
    SIGNING_SESSION_TIMED_OUT = 28, Status.INTERNAL
    VTXO_BANNED = 29
    VTXO_NOT_FOUND = 30, Status.NOT_FOUND
    INTENT_INSUFFICIENT_FEE = 31
    ASSET_VALIDATION_FAILED = 33
    ASSET_NOT_FOUND = 34, Status.NOT_FOUND
    ASSET_INPUT_INVALID = 35
    ASSET_OUTPUT_INVALID = 36
    CONTROL_ASSET_INVALID = 37
    INTENT_NOT_FOUND = 45, Status.NOT_FOUND
    TX_TOO_LARGE = 46
    VTXO_WITH_TOO_MANY_ASSETS = 47
    BUILD_VERSION_TOO_OLD = 48, Status.FAILED_PRECONDITION
    DIGEST_MISMATCH = 49, Status.FAILED_PRECONDITION
    SUBSCRIPTION_NOT_FOUND = 50, Status.NOT_FOUND

    OFFBOARD_INPUT_COUNT = 1000
    OFFBOARD_NONSTANDARD_OUTPUT = 1001
    OFFBOARD_INPUTS_LOCKED = 1002, Status.ABORTED
    OFFBOARD_DUPLICATE_INPUT = 1003
    OFFBOARD_PROOF_COUNT = 1004
    OFFBOARD_INPUT_NOT_SPENDABLE = 1005
    OFFBOARD_ADDRESS_BLOCKED = 1006
    OFFBOARD_FEE_RATE_STALE = 1007
    OFFBOARD_AMOUNT_MISMATCH = 1008
    OFFBOARD_INVALID_PROOF = 1009
    OFFBOARD_UNKNOWN_SESSION = 1010, Status.NOT_FOUND
    OFFBOARD_INVALID_FORFEITS = 1011
    OFFBOARD_UNAVAILABLE = 1012, Status.UNAVAILABLE

    def __init__(self, number: int, status: Status = Status.INVALID_ARGUMENT) -> None:
        self.number = number
        self.status = status

    def __call__(self, text: str, **metadata: object) -> Refusal:
        return Refusal(self.status, f"{self.name} ({self.number}): {text}", self, metadata)


class Refusal(Exception):
    def __init__(
        self,
        status: Status,
        message: str,
        code: Code | None = None,
        metadata: dict[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.metadata = metadata or {}

    def response(self, *, detailed: bool = True) -> Response:
        details = []
        if detailed and self.code is not None:
            details.append(
                {
                    "@type": "type.googleapis.com/ark.v1.ErrorDetails",
                    "code": self.code.number,
                    "name": self.code.name,
                    "message": str(self),
                    "metadata": {name: str(value) for name, value in self.metadata.items()},
                }
            )
        body = {"code": int(self.status), "message": str(self), "details": details}
        return Response.json(body, _HTTP[self.status])


@contextmanager
def refusing(kind: Code | Status, prefix: str = "", **metadata: object) -> Iterator[None]:
    """Turn the `ValueError` of a parser or protocol check into a refusal of this kind."""
    try:
        yield
    except ValueError as cause:
        text = f"{prefix}: {cause}" if prefix else str(cause)
        raise (kind(text, **metadata) if isinstance(kind, Code) else kind(text)) from cause
