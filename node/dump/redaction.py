"""Making a dump safe to attach to a bug report.

Each field is hidden unless it is listed here as harmless, so a new field cannot leak.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import re
from typing import Any, TypeVar

from arknode.dump.model import Word
from arknode.messages.coins import Identity
from arknode.messages.errors import ArknodeError
from arknode.messages.runtime import Problem, SystemMark

T = TypeVar("T")

PSEUDONYM = re.compile("@[0-9a-f]{10}")

_KEPT = {
    *("version", "network", "running", "starts", "redacted", "totals", "kinds", "complete"),
    *("kind", "supervisor", "state", "status", "stage", "type", "lane", "before", "after", "table"),
    *("live", "seq", "attempts", "restarts", "escalations", "mail_count", "count", "boot", "exits"),
    "wallet",
}
_TIMES = {"at", "since", "due", "created_at", "retry_at", "refresh_at", "critical_at", "expires_at"}
_ADDRESSES = {"address", "sender", "owner", "next"}
_OWN_WORDS = {"waiting_for", "note", "name"}
_WORD = re.compile(r"(?![a-f]{8})[A-Za-z][a-z_]{0,23}('s)?|([A-Z][a-z]{2,}){2,5}|[A-Z]{2,5}s?")
_TOKEN = re.compile(r"""(?<!\w)(['"]).*\1|[^\s,;()]*[^\s,;:.()]""")
_ERROR_TYPE = re.compile(r"[A-Z]\w{0,40}(?=: )")
_FRAME = re.compile(r"([\w.]+:\d+ in )?[\w.<>]+")
_WITHHELD = "(withheld)"


class Redactor:
    """The same wallet always gets the same pseudonyms, and nobody else can compute them."""

    def __init__(self, identity: Identity | SystemMark | None) -> None:
        if identity is None:
            raise ArknodeError(
                "cannot redact: the wallet's identity is unreadable", "store_damaged"
            )
        secret = identity.salt if isinstance(identity, SystemMark) else identity.xpubs[0].encode()
        self._key = hashlib.sha256(b"arknode dump " + secret).digest()
        self._epoch = identity.created_at

    def redact(self, value: T) -> T:
        changes = {
            field.name: self._field(field.name, getattr(value, field.name))
            for field in dataclasses.fields(value)  # type: ignore[arg-type]
        }
        return dataclasses.replace(value, **changes)  # type: ignore[type-var]

    def pseudonym(self, text: str) -> str:
        digest = hashlib.blake2b(text.encode(errors="replace"), key=self._key, digest_size=5)
        return text and f"@{digest.hexdigest()}"

    def address(self, address: str) -> str:
        kind, slash, key = address.partition("/")
        return kind + slash + self.pseudonym(key)

    def _field(self, name: str, value: Any) -> Any:
        if name in _KEPT or value is None:
            return value
        if name in ("details", "message"):
            return self._details(value)
        if isinstance(value, tuple):
            return tuple(self._field(name, item) for item in value)
        if isinstance(value, dict):
            return {key: self._field(name, item) for key, item in value.items()}
        if isinstance(value, Problem):
            return self._problem(value)
        if dataclasses.is_dataclass(value):
            return self.redact(value)
        if name in _TIMES:
            return round(value - self._epoch, 3)  # A time names a block or a batch.
        if not isinstance(value, str):
            return 0 if value == 0 else None
        return self._text(name, value)

    def _text(self, name: str, text: str) -> str:
        if name == "effects":
            return text
        if name == "traceback":
            return text if _FRAME.fullmatch(text) else _WITHHELD
        if name in _ADDRESSES:
            return self.address(text)
        if name in _OWN_WORDS:
            return self._scrubbed(text)
        if name == "error" and text:
            return _withheld(text)
        return self.pseudonym(text)

    def _problem(self, problem: Problem) -> Problem:
        """A message can quote anything, even a label in plain words. Its code says enough."""
        code = problem.code if re.fullmatch("[a-z_]{1,40}", problem.code) else "other"
        return Problem(code, _withheld(problem.message) if code == "internal" else _WITHHELD)

    def _scrubbed(self, text: str) -> str:
        """Our own sentences keep their words, and lose each id, number and quotation."""
        return _TOKEN.sub(lambda m: m[0] if _WORD.fullmatch(m[0]) else self.pseudonym(m[0]), text)

    def _details(self, value: Any) -> Any:
        if value is None or isinstance(value, Word | bool | enum.Enum):
            return value
        if isinstance(value, list):
            return [self._details(item) for item in value]
        if isinstance(value, dict):
            return {self._details(key): self._details(item) for key, item in value.items()}
        return self.pseudonym(value) if isinstance(value, str) else 0 if value == 0 else None


def _withheld(text: str) -> str:
    kind = _ERROR_TYPE.match(text)
    return f"{kind[0]} {_WITHHELD}" if kind else _WITHHELD
