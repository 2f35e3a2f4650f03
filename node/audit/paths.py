"""Whether each VTXO could really be published, from the store alone."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from functools import lru_cache

from arknode.actors.books.findings import Finding
from arknode.actors.scripts import tree_of
from arknode.messages.coins import Lock, Vtxo
from arknode.protocol.branch import check_offchain_shape
from arknode.protocol.errors import ProtocolError, VerificationError
from arknode.protocol.keys import derive_key
from arknode.protocol.tx import Tx, total
from arknode.protocol.witness import verify_witnesses
from arknode.storage.ancestry import COMMITMENTS, ancestor
from arknode.storage.coins import COINS
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY

_PARSED = 256
"""Parents kept parsed, since the coins of one batch share the top of their paths."""


def check_exit_paths(view: View, verified: set[bytes]) -> Iterator[Finding]:
    checker, xpubs = PathChecker(view, verified), IDENTITY.need(view).xpubs
    for key, coin in COINS.items(view):
        try:
            _check_output(coin.vtxo, checker.check(coin.vtxo.outpoint.txid), xpubs)
        except ProtocolError as error:
            yield Finding("bad_exit_path", f"vtxo {key}", str(error))


class PathChecker:
    """Checks each transaction once, however many paths share it."""

    def __init__(self, view: View, verified: set[bytes]) -> None:
        self._view, self._verified = view, verified
        self._sound: set[str] = set()
        self._parent = lru_cache(_PARSED)(self._read_parent)

    def check(self, txid: str) -> Tx:
        """The transaction, if it and all its ancestors are stored and validly signed."""
        made, walked = self._ancestor(txid), set[str]()
        waiting = [made]
        while waiting:
            tx = waiting.pop()
            if tx.txid in self._sound or tx.txid in walked:
                continue
            walked.add(tx.txid)
            parents = {txin.outpoint.txid: self._parent(txin.outpoint.txid) for txin in tx.inputs}
            waiting += (parent for parent, is_root in parents.values() if not is_root)
            spent = [
                parents[txin.outpoint.txid][0].output(txin.outpoint.vout) for txin in tx.inputs
            ]
            fingerprint = hashlib.sha256(tx.serialize()).digest()
            if fingerprint not in self._verified:
                check_offchain_shape(tx, total(spent))
                verify_witnesses(tx, spent, any_sighash=True)
                self._verified.add(fingerprint)
        self._sound |= walked
        return made

    def _read_parent(self, txid: str) -> tuple[Tx, bool]:
        commitment = COMMITMENTS.get(self._view, txid)
        return (_named(txid, commitment.raw), True) if commitment else (self._ancestor(txid), False)

    def _ancestor(self, txid: str) -> Tx:
        stored = ancestor(self._view, txid)
        if stored is None:
            raise VerificationError(f"its ancestor {txid} is not stored")
        return _named(txid, stored.raw)


def _named(txid: str, raw: bytes) -> Tx:
    tx = Tx.parse(raw)
    if tx.txid != txid:
        raise VerificationError(f"another transaction is stored in the place of {txid}")
    return tx


def _check_output(vtxo: Vtxo, made_by: Tx, xpubs: tuple[str, ...]) -> None:
    lock, output = vtxo.lock, made_by.output(vtxo.outpoint.vout)
    scripts = (lock.script, b"\x6a" + lock.script[1:]) if vtxo.swept else (lock.script,)
    if output.amount != vtxo.amount or output.script not in scripts:
        raise VerificationError(f"its transaction does not pay {vtxo.amount} sat to its script")
    if (lock.in_balance and not _is_ours(lock, xpubs)) or tree_of(
        lock
    ).output_script != lock.script:
        raise VerificationError("its script is not that of the key recorded for it")


def _is_ours(lock: Lock, xpubs: tuple[str, ...]) -> bool:
    key = lock.key
    return key.epoch < len(xpubs) and lock.owner == derive_key(
        xpubs[key.epoch], key.index, key.branch
    )
