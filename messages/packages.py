"""Backing VTXOs up, and taking them back in."""

from __future__ import annotations

from arknode.messages.actions import Kind
from arknode.messages.codec import Record, record
from arknode.messages.coins import KeyRef, OwnScript, Provenance
from arknode.messages.errands import Query
from arknode.messages.runtime import Lane, Problem
from arknode.messages.wallet import Request
from arknode.protocol.keys import RECEIVE
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry

PACKAGES = "packages"
SEAL_KEY = KeyRef(0, RECEIVE, 0)


@record("packages.seal")
class Seal(Query):
    """Answered with `Sealed`."""

    LANE = Lane.HOST

    content_hash: bytes


@record("packages.sealed")
class Sealed(Record):
    signature: bytes


@record("packages.inspect")
class Inspect(Query):
    """Verify a package, against the chain too. Answered with the `ImportVtxos` that stores it."""

    data: bytes


@record("packages.import")
class ImportVtxos(Request):
    KIND = Kind.IMPORT
    PLANNER = PACKAGES

    vtxos: tuple[tuple[Entry, OwnScript | None], ...]
    """Each with the wallet's script that it pays, unless that is a custom one."""
    provenance: Provenance
    skipped: dict[Outpoint, Problem]
    delegates: tuple[bytes, ...] = ()
