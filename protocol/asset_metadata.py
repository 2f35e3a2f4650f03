"""What an issuer says of its asset. Anybody can issue one under any name, so it names nothing."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .uri import tidy_label

MAX_NAME, MAX_TICKER, MAX_DECIMALS = 64, 16, 18
_UNSTATED_DECIMALS = 8
"""What the official wallet assumes, when it writes or reads a URI."""


@dataclass(frozen=True, slots=True)
class Metadata:
    name: str = ""
    ticker: str = ""
    decimals: int | None = None
    is_garbled: bool = False
    """It states decimals that wallets may read differently."""

    @classmethod
    def of(cls, pairs: Iterable[tuple[bytes, bytes]]) -> "Metadata":
        """Short and printable. The rest is dropped, such as an icon's URL, which could track."""
        said = dict(pairs)
        digits = said.get(b"decimals", b"")
        is_plain = bool(re.fullmatch(rb"[0-9]{1,2}", digits)) and int(digits) <= MAX_DECIMALS
        return cls(
            _text(said.get(b"name", b""), MAX_NAME),
            _text(said.get(b"ticker", b""), MAX_TICKER),
            int(digits) if is_plain else None,
            bool(digits) and not is_plain,
        )

    @property
    def uri_decimals(self) -> int | None:
        """Where the point stands in a URI's amount; None if that cannot be known."""
        is_unstated = self.decimals is None and not self.is_garbled
        return _UNSTATED_DECIMALS if is_unstated else self.decimals


def with_point(units: int, decimals: int) -> str:
    """1250 units with 3 decimals are "1.25"."""
    whole, fraction = divmod(abs(units), 10**decimals)
    return f"{'-' * (units < 0)}{whole}.{fraction:0{decimals}}".rstrip("0").rstrip(".")


def _text(raw: bytes, longest: int) -> str:
    # Tidied last, since a cut can leave the tags of a flag standing alone.
    return tidy_label(raw[: 4 * longest].decode(errors="replace")[:longest])
