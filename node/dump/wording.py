"""Amounts, times and outside text, as people read them."""

from __future__ import annotations

from arknode.dump.inert import inert
from arknode.dump.model import Sats

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "min"))


def sats(amount: Sats) -> str:
    return "some sat" if amount is None else f"{abs(amount):,} sat"


def span(seconds: float) -> str:
    for size, unit in _UNITS:
        if abs(seconds) >= 2 * size:
            return f"{round(abs(seconds) / size, 1 if unit == 'd' else 0):g} {unit}"
    return f"{abs(seconds):.0f} s"


def when(time: float, now: float) -> str:
    if abs(time - now) < 0.5:
        return "now"
    return f"in {span(time - now)}" if time > now else f"{span(now - time)} ago"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short(address: str) -> str:
    """Short enough for a line, and `dump` still takes it. An outpoint keeps its index."""
    kind, slash, key = address.partition("/")
    name, colon, index = key.partition(":")
    return f"{kind}{slash}{name[:12]}…{colon}{index[:8]}" if len(name) > 20 else address


def mermaid_text(text: str) -> str:
    """Whatever Mermaid could take for syntax or markup goes as a character code."""
    safe = (c if c.isalnum() or c in " ,./_-()→…" else f"#{ord(c)};" for c in inert(text))
    return "".join(safe)
