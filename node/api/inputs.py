"""Checking what callers pass, before anything is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from arknode.messages.coins import Purpose
from arknode.messages.errors import InvalidInput
from arknode.protocol.amounts import parse_amount
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.text import is_plain, shown
from arknode.protocol.tx import MAX_MONEY

Amount = int | str
"""Sats, or text as people type it, such as "0.29 BTC"."""
MAX_TEXT_BYTES = 256
MAX_ITEMS = 100_000
"""Of any list that a call takes."""

T = TypeVar("T")


def listed(given: Iterable[T], what: str, most: int = MAX_ITEMS) -> list[T]:
    """Reads no further than its limit, since an iterable may be endless."""
    items = list(islice(given, most + 1))
    if len(items) > most:
        raise InvalidInput(f"{what} has more than {most} items: split it", "too_large")
    return items


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except ProtocolError as error:
        raise InvalidInput(str(error), error.code) from None


def sats(amount: Amount, what: str = "an amount", least: int = 1) -> int:
    if isinstance(amount, str):
        with parsing():
            return 0 if least == 0 and amount.strip() == "0" else parse_amount(amount)
    if type(amount) is not int or not least <= amount <= MAX_MONEY:
        message = f"{what} is a whole number of sats from {least}, such as 21000, not "
        raise InvalidInput(message + shown(amount), "invalid_amount")
    return amount


def outpoints(given: Iterable[str] | str | None) -> tuple[Outpoint, ...]:
    """An empty list is refused, since no coins named means that the wallet chooses."""
    if given is None:
        return ()
    with parsing():
        named = tuple(
            Outpoint(str(text).strip().lower())
            for text in ([given] if isinstance(given, str) else given)
        )
    if not named:
        raise InvalidInput("the list of coins is empty; leave it out to let the wallet choose")
    return named


def leaves(given: Iterable[bytes]) -> tuple[bytes, ...]:
    scripts = tuple(listed(given, "a tree")) if isinstance(given, Iterable) else ()
    if not scripts or not all(isinstance(leaf, bytes) for leaf in scripts):
        raise InvalidInput("a custom tree is a list of leaf scripts, each as bytes")
    return scripts


def purpose(boarding: bool, onchain: bool) -> Purpose:
    if boarding and onchain:
        raise InvalidInput("an address is for boarding or on-chain, not both")
    return Purpose.BOARDING if boarding else Purpose.ONCHAIN if onchain else Purpose.VTXO


def key(value: str | None) -> str:
    if value == "":
        raise InvalidInput("an idempotency key cannot be empty; leave it out to use none")
    return text(value, "an idempotency key")


def text(value: str | None, what: str) -> str:
    if value is None:
        return ""
    if (
        not isinstance(value, str)
        or len(value) > MAX_TEXT_BYTES
        or not is_plain(value)
        or len(value.encode()) > MAX_TEXT_BYTES
    ):
        raise InvalidInput(f"{what} is printable text of at most {MAX_TEXT_BYTES} bytes")
    return value
