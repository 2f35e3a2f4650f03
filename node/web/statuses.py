"""Errors as HTTP statuses, and back."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages import errors
from arknode.messages.errors import ArknodeError
from arknode.messages.plain import AsJson

STATUSES: dict[type[ArknodeError], int] = {
    errors.InvalidInput: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.OverLimit: 403,
    errors.NotFound: 404,
    errors.KeyConflict: 409,
    errors.Refused: 422,
    errors.InsufficientFunds: 422,
    errors.FundsLocked: 422,
    errors.FeeTooHigh: 422,
    errors.OperationFailed: 422,
    errors.Overloaded: 429,
    ArknodeError: 500,
    errors.ActorFailed: 500,
    errors.StoreError: 500,
    errors.Unreachable: 502,
    errors.NotRunning: 503,
    errors.Timeout: 408,
}
_BY_CODE = {"request_timeout": 408, "body_too_large": 413, "wrong_host": 421}
_BY_NAME = {cls.__name__: cls for cls in STATUSES}


@dataclass(frozen=True, slots=True)
class ErrorInfo(AsJson):
    code: str
    """Stable, and the same as in Python and the CLI."""
    message: str
    type: str
    """The Python class, such as `InvalidInput`."""

    def error(self) -> ArknodeError:
        return _BY_NAME.get(self.type, ArknodeError)(self.message, self.code)


@dataclass(frozen=True, slots=True)
class Failure(AsJson):
    error: ErrorInfo


def failure_of(error: ArknodeError) -> tuple[int, Failure]:
    cls = next(cls for cls in type(error).__mro__ if cls in STATUSES)
    status = _BY_CODE.get(error.code, STATUSES[cls])
    return status, Failure(ErrorInfo(error.code, error.message, cls.__name__))


def all_statuses() -> list[int]:
    return sorted({*STATUSES.values(), *_BY_CODE.values()})
