"""Reading a host's records by the names that its process left in the store."""

from __future__ import annotations

from typing import Any

import msgpack

from arknode.actors.runtime import shapes
from arknode.dump.model import Word
from arknode.dump.records import Foreign, untyped
from arknode.messages.codec import RECORDS, CodecError, Record, UnknownTag, decode
from arknode.storage.txn import View

_DEPTH = 8


def read(view: View, data: bytes) -> Record | Foreign | None:
    """None if it is damaged, or if nothing says which of its fields may be shown."""
    return _record(view, data, _DEPTH)


def _record(view: View, data: bytes, depth: int) -> Record | Foreign | None:
    try:
        return decode(data, Record)
    except UnknownTag:  # Its own, or that of a record inside it.
        tag, version, *fields = untyped(data) or ("", 0)
    except CodecError:
        return None
    cls = RECORDS.get(tag)
    is_known = cls is not None and version == cls.VERSION
    layout = shapes.layout_of(RECORDS[tag]) if is_known else shapes.published(view, tag, version)
    value = _value(view, fields, layout, depth, tag)
    return value if isinstance(value, Foreign) else None


def _value(view: View, raw: Any, layout: shapes.Layout, depth: int, tag: str = "") -> Any:
    def inner(item: Any, layout: shapes.Layout) -> Any:
        return _value(view, item, layout, depth - 1) if depth else Word("(more)")

    match layout, raw:
        case (None, _) | (_, None):
            return raw
        case shapes.ENUM, _:
            return Word(raw)
        case shapes.RECORD, [str(held), *_]:
            return _record(view, msgpack.packb(raw), depth) or Word(f"({held[:80]})")
        case {"class": str(name), "fields": dict(fields)}, list():
            pairs = zip(fields.items(), raw, strict=False)
            shown = {key: inner(item, of) for (key, of), item in pairs if of != shapes.HIDDEN}
            return Foreign(name, tag, shown)
        case {"each": of}, list():
            return [inner(item, of) for item in raw]
        case {"items": list(layouts)}, list():
            return [inner(item, of) for item, of in zip(raw, layouts, strict=False)]
        case {"values": of}, dict():
            return {key: inner(item, of) for key, item in raw.items()}
    return Word("(not shown)")
