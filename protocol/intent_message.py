"""The message that an intent's proof signs."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .encoding import from_hex
from .errors import DecodeError, VerificationError

_MAX_MESSAGE_LENGTH = 100_000


class IntentKind(StrEnum):
    REGISTER = "register"
    ESTIMATE_FEE = "estimate-intent-fee"
    DELETE = "delete"
    GET_PENDING_TX = "get-pending-tx"
    GET_INTENT = "get-intent"
    GET_DATA = "get-data"

    @property
    def has_outputs(self) -> bool:
        return self in (IntentKind.REGISTER, IntentKind.ESTIMATE_FEE)


@dataclass(frozen=True, slots=True)
class IntentMessage:
    """Times are Unix seconds, 0 for no bound. A list that another client sent as null is None."""

    kind: IntentKind
    expire_at: int = 0
    valid_at: int = 0
    onchain_output_indexes: tuple[int, ...] | None = ()
    cosigners: tuple[bytes, ...] | None = ()

    def encode(self) -> str:
        """The one spelling that an operator verifies against, whatever was sent."""
        body: dict[str, object] = {"type": self.kind.value, "expire_at": self.expire_at}
        if self.kind.has_outputs:
            body = {
                "type": self.kind.value,
                "onchain_output_indexes": self.onchain_output_indexes,
                "valid_at": self.valid_at,
                "expire_at": self.expire_at,
                "cosigners_public_keys": self.cosigners and [key.hex() for key in self.cosigners],
            }
        return json.dumps(body, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "IntentMessage":
        if len(text) > _MAX_MESSAGE_LENGTH:
            raise _malformed("is too long")
        try:
            body = json.loads(text)
            kind = IntentKind(body["type"])
        except (ValueError, TypeError, KeyError, RecursionError):
            raise _malformed("is not a JSON object of a known type") from None
        expire_at = _integer(body.get("expire_at", 0))
        if not kind.has_outputs:
            return cls(kind, expire_at)
        indexes, keys = _list(body, "onchain_output_indexes"), _list(body, "cosigners_public_keys")
        return cls(
            kind,
            expire_at,
            _integer(body.get("valid_at", 0)),
            None if indexes is None else tuple(map(_integer, indexes)),
            None if keys is None else tuple(from_hex(key, "a cosigner key", 33) for key in keys),
        )

    def check_time(self, now: float) -> None:
        if self.valid_at and now < self.valid_at:
            raise VerificationError("the intent is not valid yet", "intent_not_yet_valid")
        if self.expire_at and now > self.expire_at:
            raise VerificationError("the intent has expired", "intent_expired")


def _integer(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise _malformed("holds something else where a whole number belongs")
    return value


def _list(body: dict[str, Any], name: str) -> list[Any] | None:
    value = body.get(name)
    if value is not None and not isinstance(value, list):
        raise _malformed(f"has a {name} that is not a list")
    return value


def _malformed(reason: str) -> DecodeError:
    return DecodeError(f"the intent message {reason}", "invalid_intent_message")
