"""The addresses that a wallet has given out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from arknode.api.views import Json, as_json
from arknode.messages.coins import OwnScript, Purpose
from arknode.messages.errors import InvalidInput
from arknode.storage.addresses import ALL_IN_ORDER, IN_ORDER, issued_at, place_of
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, SCRIPTS

KINDS = {"ark": Purpose.VTXO, "boarding": Purpose.BOARDING, "onchain": Purpose.ONCHAIN}
_NAMES = {purpose: name for name, purpose in KINDS.items()}
_MAX_CURSOR = 100


@dataclass(frozen=True, slots=True)
class AddressInfo:
    address: str
    kind: str
    """`ark`, `boarding` or `onchain`."""
    label: str
    amount: int | None
    """What the payer was asked for."""
    created_at: int
    """Zero if it is the first of its kind, a restore found it, or an older release made it."""
    epoch: int
    index: int
    cursor: str
    """Give it to `addresses(after=)` for the next page."""

    @classmethod
    def of(cls, view: View, own: OwnScript) -> AddressInfo:
        from arknode.actors.scripts import address_of  # Most readers do without.

        lock, network = own.lock, IDENTITY.need(view).network
        named = address_of(lock, network), _NAMES[lock.purpose], own.label, own.amount
        return cls(*named, issued_at(view, lock), lock.key.epoch, lock.key.index, place_of(lock))

    def as_json(self) -> Json:
        return as_json(self)


def list_addresses(
    view: View, kind: str | None, label: str | None, limit: int | None, after: str | None
) -> list[AddressInfo]:
    if kind is not None and kind not in list(KINDS):
        raise InvalidInput(f"{kind!r} is no kind of address; use one of: {', '.join(KINDS)}")
    if limit is not None and (type(limit) is not int or limit < 0):
        raise InvalidInput("a limit is a whole number from 0")
    if after is not None and not _is_cursor(after):
        raise InvalidInput("`after` is the cursor of an address that was listed")
    within = f"{list(Purpose).index(KINDS[kind])}-" if kind else ""
    found = (SCRIPTS.need(view, key.rpartition("-")[2]) for key in _places(view, within, after))
    wanted = (own for own in found if label in (None, own.label))
    return [AddressInfo.of(view, own) for own in islice(wanted, limit)]


def _is_cursor(text: object) -> bool:
    fits = isinstance(text, str) and text.isascii() and len(text) <= _MAX_CURSOR
    return fits and str(text).count("-") == 3


def _places(view: View, within: str, after: str | None) -> Iterator[str]:
    start = max(within, after or "")
    if ALL_IN_ORDER.has(view, ""):
        keys: Iterator[str] = (key for key, _ in IN_ORDER.raw(view, start=start))
    else:  # No node of this release has run on the store yet.
        keys = iter(sorted(place_of(own.lock) for own in SCRIPTS.values(view)))
    later = (key for key in keys if key >= start and key != after)
    return takewhile(lambda key: key.startswith(within), later)
