"""What an audit reports, and the check that any index can use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from arknode.storage.txn import Index, View


@dataclass(frozen=True, slots=True)
class Owned:
    subject: str
    state: str
    owner: str


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    subject: str
    message: str


def compare(view: View, index: Index, expected: Mapping[str, str]) -> Iterator[Finding]:
    stored = dict(index.items(view))
    for key in sorted(stored.keys() | expected.keys()) if stored != expected else ():
        if stored.get(key) != expected.get(key):
            fault = "missing" if key not in stored else "wrong" if key in expected else "stale"
            yield Finding("index_mismatch", f"{index.name} {key}", f"the entry is {fault}")
