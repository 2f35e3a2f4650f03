"""The commands that export and import VTXOs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from arknode.actors.rules.templates import Templates, with_terms
from arknode.actors.scripts import find_own, tree_of
from arknode.api import inputs
from arknode.api.errands import Errands
from arknode.api.operation import Operation
from arknode.messages.codec import encode
from arknode.messages.coins import OwnScript
from arknode.messages.errors import InvalidInput, NotFound, Refused
from arknode.messages.packages import SEAL_KEY, ImportVtxos, Inspect, Seal, Sealed
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.keys import derive_key
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import MAX_PACKAGE_BYTES, Entry, Link, Package, parse_package
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import COMMITMENTS, ancestor, exit_path
from arknode.storage.coins import VTXOS, all_custom, find_custom
from arknode.storage.delegate_keys import delegate_keys
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, TERMS


class Packages(Errands):
    def export_vtxos(
        self,
        vtxos: Iterable[str] | None = None,
        *,
        custom: Mapping[str, Sequence[bytes]] | None = None,
    ) -> bytes:
        """A package of these VTXOs, or of all. With the seed, it is all that their exit needs.

        `custom` adds outputs of this wallet's payments, each with the leaf scripts of its tree.
        """
        named = inputs.outpoints(vtxos)
        with self._link.store.read() as view, inputs.parsing():
            templates = self._link.flows.templates
            outside = (coin.outpoint for coin in all_custom(view))
            kept = (at for at in outside if not templates.spender_of(view, at))
            every = (*map(Outpoint, VTXOS.keys(view)), *kept)
            entries = {at: _entry(view, at, templates) for at in named or every}
            for text, leaves in (custom or {}).items():
                (at,) = inputs.outpoints(text)
                entries.setdefault(at, _custom_entry(view, at, leaves))
            if not entries:
                raise Refused("the wallet has no VTXOs to export", "no_coins")
            package = _package(view, tuple(entries.values()))
        with inputs.parsing():
            package.verify()  # A backup that would not import is worse than an error now.
        seal = self._query(Seal(package.content_hash), Sealed).signature
        data = replace(package, seal=seal).serialize()
        if len(data) > MAX_PACKAGE_BYTES:
            raise Refused("these VTXOs need several packages: name fewer", "package_too_large")
        return data

    def import_vtxos(
        self, package: bytes, *, label: str | None = None, dry_run: bool = False
    ) -> Operation:
        """Verify a package against the chain, then store it at once. It needs no operator."""
        if not isinstance(package, bytes):
            raise InvalidInput(f"a package is bytes, not {type(package).__name__}")
        with self._link.store.read() as view:
            wallet = _seal_key(view)
        with inputs.parsing():
            parse_package(package).check_owner(self.network, wallet)
        return self._submit(self._query(Inspect(package), ImportVtxos), None, None, dry_run, label)


def _seal_key(view: View) -> bytes:
    return derive_key(IDENTITY.need(view).xpubs[SEAL_KEY.epoch], SEAL_KEY.index, SEAL_KEY.branch)


def _entry(view: View, outpoint: Outpoint, templates: Templates) -> Entry:
    if (kept := find_custom(view, outpoint)) and not templates.spender_of(view, outpoint):
        terms = templates.of(view, outpoint).export(view, outpoint)
        return with_terms(Entry(outpoint, kept.amount, kept.leaves), terms)
    coin = VTXOS.get(view, outpoint)
    if coin is None:
        raise NotFound(f"the wallet has no VTXO {outpoint}")
    lock = coin.vtxo.lock
    own, key = find_own(view, lock.script), (lock.key.epoch, lock.key.branch, lock.key.index)
    entry = Entry(outpoint, coin.vtxo.amount, tree_of(lock).scripts, own.label if own else "", key)
    return with_terms(entry, OwnScript(lock) if lock.custom else None)


def _custom_entry(view: View, outpoint: Outpoint, leaves: Sequence[bytes]) -> Entry:
    made_by = ancestor(view, outpoint.txid)
    if made_by is None:
        raise NotFound(f"the wallet does not hold the transaction that made {outpoint}")
    return Entry(outpoint, made_by.tx.output(outpoint.vout).amount, inputs.leaves(leaves))


def _package(view: View, entries: tuple[Entry, ...]) -> Package:
    ancestors: dict[str, Ancestor] = {}
    for entry in entries:
        if entry.outpoint.txid not in ancestors:
            ancestors |= exit_path(view, entry.outpoint.txid)
    roots = dict.fromkeys(id for found in ancestors.values() for id in found.lifetimes)
    return Package(
        IDENTITY.need(view).network,
        _seal_key(view),
        encode(TERMS.need(view)),
        entries,
        tuple(Tx.parse(COMMITMENTS.need(view, id).raw) for id in roots),
        tuple(Link(found.tx, found.role, found.delay) for found in ancestors.values()),
        delegates=tuple(delegate_keys(view)),
    )
