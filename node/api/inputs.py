"""Checking what callers pass, before anything is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from arknode.messages.errors import InvalidInput
from arknode.protocol.amounts import parse_amount
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import MAX_MONEY

Amount = int | str
"""Sats, or text as people type it, such as "0.29 BTC"."""
MAX_TEXT_BYTES = 256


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
        message = f"{what} is a whole number of sats from {least}, such as 21000, not {amount!r}"
        raise InvalidInput(message, "invalid_amount")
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
    scripts = tuple(given) if isinstance(given, Iterable) else ()
    if not scripts or not all(isinstance(leaf, bytes) for leaf in scripts):
        raise InvalidInput("a custom tree is a list of leaf scripts, each as bytes")
    return scripts


def key(value: str | None) -> str:
    if value == "":
        raise InvalidInput("an idempotency key cannot be empty; leave it out to use none")
    return text(value, "an idempotency key")


def text(value: str | None, what: str) -> str:
    if value is None:
        return ""
    if (
        not isinstance(value, str)
        or not value.isprintable()
        or len(value.encode()) > MAX_TEXT_BYTES
    ):
        raise InvalidInput(f"{what} is printable text of at most {MAX_TEXT_BYTES} bytes")
    return value
