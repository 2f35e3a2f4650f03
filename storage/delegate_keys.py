"""The delegate keys in the wallet's scripts. The words do not hold them, so none is forgotten."""

from __future__ import annotations

from arknode.storage.txn import Index, View

DELEGATE_KEYS = Index("delegate_key")  # Every x-only key that a script of ours has named, in hex.
KEY_IN_USE = Index("delegate_key_in_use")  # One row while new scripts name a key: that key, in hex.


def delegate_keys(view: View) -> list[bytes]:
    return [bytes.fromhex(key) for key in DELEGATE_KEYS.keys(view)]


def current_delegate(view: View) -> bytes:
    """Empty while new scripts have two leaves."""
    return bytes.fromhex(KEY_IN_USE.get(view, "") or "")
