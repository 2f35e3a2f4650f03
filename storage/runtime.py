"""Where the runtime keeps states, mail, timers, effects and its own bookkeeping."""

from __future__ import annotations

import hashlib
import itertools
import struct

from arknode.messages.codec import MAX_MESSAGE, CodecError, Record, encode_row
from arknode.messages.errors import InvalidInput, KeyConflict
from arknode.messages.runtime import (
    Answer,
    DeadLetter,
    Flight,
    Health,
    Job,
    Lineage,
    Mail,
    Post,
    Seen,
    SystemMark,
    Timer,
)
from arknode.storage.meta import META
from arknode.storage.txn import Index, Table, Txn, View, ordinal

STATES = Table("state", Record)  # By address.
MAIL = Table("mail", Mail)  # By sequence number, which keeps appends on few pages.
OUTBOX = Table("outbox", Job)
FLIGHTS = Table("flight", Flight)  # Live effects; those of a dead process stay until a start.
KINDS = Table("kind", Lineage)
DEAD = Table("dead", DeadLetter)
HEALTH = Table("health", Health)  # By address; only actors that have crashed.
POSTS = Table("post", Post)  # Commands that 0.1.0 left, which a start turns into mail.
TIMERS = Table("timer", Timer)  # By "address name".
DUE = Index("due")  # "<u if urgent, else n><time> address name", for timers yet to fire.
MAIL_ASIDE = Table("mail_aside", Mail)  # Rows of MAIL and DUE whose actor this start lacks.
DUE_ASIDE = Index("due_aside")
SEEN = Table("seen", Seen)
SEEN_SINCE = Index("seen_since")  # "<seconds><id>", for ids that have their answer.
REQUEST_KEYS = Index("request_key")  # A caller's idempotency key, to the id that it stands for.
SHAPES = Index("shape")  # "version tag", to the names in a host's record.
SYSTEM = Table("system", SystemMark)

REMEMBER_SECONDS = 24 * 3600
MAX_ID = 400
MAX_REQUEST_KEY = 256
_KEYED = "keyed:"

_TIME = struct.Struct(">d")  # Exact, and sorts as the number does unless negative.


def set_timer(txn: Txn, address: str, name: str, timer: Timer) -> None:
    key, data = f"{address} {name}", encode_row(timer, MAX_MESSAGE)
    if old := readable_timer(txn, key):
        DUE.delete(txn, _due_key(old, address, name))
    txn.put(TIMERS.prefix + key.encode(), data)
    DUE.put(txn, _due_key(timer, address, name))


def cancel_timer(txn: Txn, address: str, name: str) -> None:
    if timer := readable_timer(txn, f"{address} {name}"):
        DUE.delete(txn, _due_key(timer, address, name))
    TIMERS.delete(txn, f"{address} {name}")


def readable_timer(view: View, key: str) -> Timer | None:
    try:
        return TIMERS.get(view, key)
    except CodecError:
        return None


def earliest_timer(view: View, urgent: bool) -> tuple[float, str] | None:
    """When the first urgent, or first other, timer is due, and its key in `DUE`."""
    key = DUE.first_key(view, "u" if urgent else "n")
    return None if key is None else (_TIME.unpack(bytes.fromhex(key[1:17]))[0], key)


def next_timer(view: View) -> tuple[float, str] | None:
    """When the earliest timer of all is due, and its key in `DUE`."""
    urgent, other = earliest_timer(view, True), earliest_timer(view, False)
    return min(urgent, other) if urgent and other else urgent or other


def check_id(id: str) -> None:
    if not id.isprintable() or len(id.encode()) > MAX_ID:
        raise InvalidInput(f"a request id is printable text of at most {MAX_ID} bytes")


def keyed_id(key: str, to: str, body: bytes) -> str:
    """The id that every repeat of this request has, and no other request."""
    if not (
        isinstance(key, str) and key.isprintable() and 0 < len(key.encode()) <= MAX_REQUEST_KEY
    ):
        raise InvalidInput(f"an idempotency key is printable text of 1 to {MAX_REQUEST_KEY} bytes")
    digest = hashlib.blake2b(f"{to} ".encode() + body, digest_size=16).hexdigest()
    return f"{_KEYED}{digest} {key}"


def bind_key(txn: Txn, id: str) -> None:
    """Keep the key in this id, if it has one, from any other request until the id is forgotten."""
    if key := _key_in(id):
        if REQUEST_KEYS.get(txn, key) not in (None, id):
            raise KeyConflict(f"the key {key!r} was used for another message or address")
        REQUEST_KEYS.put(txn, key, id)


def _key_in(id: str) -> str:
    return id.partition(" ")[2] if id.startswith(_KEYED) else ""


def mark_seen(txn: Txn, id: str, now: float) -> bool:
    """False if the id is taken. Forgets a few old ones too, so that the marks never pile up."""
    if SEEN.has(txn, id):
        return False
    SEEN.put(txn, id, Seen())
    horizon = ordinal(_without_steps(txn, now) - REMEMBER_SECONDS)
    for key in itertools.islice(SEEN_SINCE.keys(txn), 2):
        if key < horizon:
            SEEN_SINCE.delete(txn, key)
            SEEN.delete(txn, key[16:])
            REQUEST_KEYS.delete(txn, _key_in(key[16:]))
    return True


def remember_answer(txn: Txn, id: str, answer: Answer, now: float) -> None:
    """An id ages from its answer, so it cannot be forgotten while its mail is queued."""
    SEEN.put(txn, id, Seen(answer))
    SEEN_SINCE.put(txn, ordinal(_without_steps(txn, now)) + id)


def note_step(txn: Txn, seconds: float) -> None:
    """A step of the clock makes no id older or younger."""
    META.add(txn, "stepped", round(seconds))


def _without_steps(view: View, now: float) -> float:
    return now - META.get(view, "stepped")


def answer_to(view: View, id: str) -> Answer | None:
    """The outcome of the request with that id, once it has been handled."""
    seen = SEEN.get(view, id)
    return seen.answer if seen else None


def _due_key(timer: Timer, address: str, name: str) -> str:
    time = _TIME.pack(max(0.0, timer.due)).hex()
    return f"{'u' if timer.urgent else 'n'}{time} {address} {name}"
