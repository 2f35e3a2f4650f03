"""The indexer's pages, and the scripts and outpoints in its queries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeVar

from arknode.devnet.operator.errors import Status, refusing
from arknode.devnet.operator.fields import Call, Json
from arknode.protocol import schnorr
from arknode.protocol.encoding import from_hex
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import is_p2tr

T = TypeVar("T")


def paged(items: Sequence[T], call: Call, cap: int) -> tuple[Sequence[T], Json | None]:
    """One page and its description. Pages count from 1, and `next` sticks at the last."""
    size, index = cap, 1
    if "page" in call.fields:
        page = call.fields.child("page")
        size, index = page.integer("size"), page.integer("index") or 1
        if size <= 0 or index < 0:
            raise Status.INVALID_ARGUMENT(f"invalid page {'size' if size <= 0 else 'index'}")
        size = min(size, cap or size)
    if not size:
        return items, None
    total = -(-len(items) // size)
    description = {"current": index, "next": min(index + 1, total), "total": total}
    return items[(index - 1) * size : index * size], description


@lru_cache(maxsize=4096)
def parse_script(text: str) -> bytes:
    with refusing(Status.INVALID_ARGUMENT):
        script = from_hex(text, "a script")
    if not is_p2tr(script) or not schnorr.is_public_key(script[2:]):
        raise Status.INVALID_ARGUMENT("invalid script, must be P2TR")
    return script


def parse_outpoint(text: str) -> Outpoint:
    with refusing(Status.INVALID_ARGUMENT):
        return Outpoint(text)
