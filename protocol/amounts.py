"""Amounts as people type them. Nothing is rounded and nothing is guessed.

- A bare number is whole sats: `21000`. A unit may follow, in any case: `sat`, `sats`, `satoshi`,
  `satoshis` or `BTC`.
- Spaces, underscores or apostrophes may group the whole part in threes: `1 000`, `1_000`.
- One comma or point between groups (`1,000`, `1.000`, `0,001`) is a decimal mark in some
  countries and a group mark in others, and is refused. Two of them (`1,000,000`) can only group.
- With `BTC` a point is the decimal mark, and so is a comma that cannot be grouping (`0,29 BTC`).
- Zero, signs, exponents, fractions of a sat and more than 21 million BTC are refused.
"""

import re
import unicodedata
from typing import Literal

from .errors import ProtocolError
from .text import shown
from .tx import MAX_MONEY

SATS_PER_BTC = 100_000_000

Unit = Literal["sat", "btc"]

_UNITS: dict[str, Unit] = {
    "sat": "sat",
    "sats": "sat",
    "satoshi": "sat",
    "satoshis": "sat",
    "btc": "btc",
}
_MAX_LENGTH = 64
_EXAMPLE = "write whole sats like 21000, or bitcoin like '0.00021 BTC'"
_NUMBER_AND_UNIT = re.compile(r"(.*?) ?([a-z]*)")
_NUMBER = re.compile(
    r"""(?P<whole> [0-9]*
          | [1-9][0-9]{0,2} (?P<group>[ _'\u2019,.]) [0-9]{3} (?: (?P=group) [0-9]{3} )* )
        (?: (?P<mark>[.,]) (?P<fraction>[0-9]+) )?""",
    re.VERBOSE,
)


class AmountError(ProtocolError):
    code = "invalid_amount"


def parse_amount(text: str, unit: Unit = "sat") -> int:
    """Sats from typed text. `unit` is that of a bare number; a written unit overrides it."""
    tidy = " ".join(text.split(maxsplit=_MAX_LENGTH)).lower()
    try:
        parts = _NUMBER_AND_UNIT.fullmatch(tidy) if len(tidy) <= _MAX_LENGTH else None
        if not parts or (parts[2] and parts[2] not in _UNITS):
            raise ValueError("is not a number of sats or BTC")
        return _to_sats(_ascii_digits(parts[1]), _UNITS.get(parts[2], unit))
    except ValueError as error:
        raise AmountError(f"amount {text[:_MAX_LENGTH]!r} {error}; {_EXAMPLE}") from None


def unit_named(word: str) -> Unit | None:
    return _UNITS.get(word.lower())


def format_btc(sats: int) -> str:
    """The exact decimal in bitcoin, without trailing zeros."""
    if not 0 <= sats <= MAX_MONEY:
        raise AmountError(f"{shown(sats)} sats is not an amount of bitcoin")
    whole, fraction = divmod(sats, SATS_PER_BTC)
    return f"{whole}.{fraction:08d}".rstrip("0").rstrip(".")


def _ascii_digits(number: str) -> str:
    """Other scripts' decimal digits mean the same. A superscript does not, and stays to fail."""
    number = number.replace("\uff0e", ".")  # The point that goes with full-width digits.
    return "".join(str(unicodedata.decimal(c)) if c.isdecimal() else c for c in number)


def _to_sats(number: str, unit: Unit) -> int:
    if number.startswith(("-", "\u2212")):
        raise ValueError("is negative")
    if re.fullmatch(r"[0-9.,]+e[-+]?[0-9]+", number):
        raise ValueError("is not a plain number: a spreadsheet's exponent form can drop digits")
    match = _NUMBER.fullmatch(number) if number else None
    if not match or (match["mark"] and match["mark"] == match["group"]):
        raise ValueError("is not a plain number")
    whole, fraction = re.sub(r"\D", "", match["whole"]), match["fraction"] or ""
    could_group = not match["group"] and len(fraction) == 3 and 1 <= len(whole) <= 3
    if could_group and (unit == "sat" or (match["mark"] == "," and int(whole))):
        raise ValueError(f"is ambiguous, as {match['mark']!r} may group digits or start decimals")
    places = 8 if unit == "btc" else 0
    if fraction[places:].strip("0"):
        raise ValueError("has a fraction of a sat")
    sats = int("0" + whole + fraction[:places].ljust(places, "0"))
    if sats == 0:
        raise ValueError("is zero")
    if sats > MAX_MONEY:
        raise ValueError("is more than all the bitcoin there is")
    return sats
