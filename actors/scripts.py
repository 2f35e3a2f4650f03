"""The wallet's own scripts: deriving them from public keys, and finding them again."""

from __future__ import annotations

from functools import lru_cache
from typing import Protocol

from arknode.messages.coins import Identity, KeyRef, Lock, OwnScript, Purpose
from arknode.messages.operator import Terms
from arknode.messages.round import Input
from arknode.protocol.address import ArkAddress, onchain_address
from arknode.protocol.delay import Delay
from arknode.protocol.keys import RECEIVE, derive_key
from arknode.protocol.network import Network
from arknode.protocol.onchain import key_path_script
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.spend import Spend
from arknode.protocol.taproot import TapTree
from arknode.protocol.vtxo_script import default_tree
from arknode.storage.delegate_keys import current_delegate
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY, SCRIPTS, SCRIPTS_FOR, TERMS


class Held(Protocol):
    """Any coin of ours."""

    @property
    def outpoint(self) -> Outpoint: ...
    @property
    def amount(self) -> int: ...
    @property
    def lock(self) -> Lock: ...


def lock_for(
    identity: Identity, terms: Terms, purpose: Purpose, key: KeyRef, delegate: bytes = b""
) -> Lock:
    """Only a VTXO names the delegate: a deposit is never renewed."""
    xpub = identity.xpubs[key.epoch]
    if purpose is Purpose.ONCHAIN:
        return _lock(xpub, key, purpose, b"", None)
    if purpose is Purpose.BOARDING:
        return _lock(xpub, key, purpose, terms.signer, terms.boarding_delay)
    return _lock(xpub, key, purpose, terms.signer, terms.exit_delay, delegate)


@lru_cache(maxsize=8192)  # Room for a whole restore, which asks again after each failure.
def _lock(
    xpub: str,
    key: KeyRef,
    purpose: Purpose,
    signer: bytes,
    delay: Delay | None,
    delegate: bytes = b"",
) -> Lock:
    owner = derive_key(xpub, key.index, key.branch)
    if delay is None:
        return Lock(purpose, key_path_script(owner), key, owner)
    script = default_tree(owner, signer, delay, delegate).output_script
    return Lock(purpose, script, key, owner, signer, delay, delegate=delegate)


def tree_of(lock: Lock) -> TapTree:
    if lock.custom:
        return TapTree(lock.custom.leaves)
    if lock.delay is None:
        raise ValueError("an on-chain key has no tap tree")
    return default_tree(lock.owner, lock.signer, lock.delay, lock.delegate)


def spend_of(coin: Held) -> Spend:
    """Its spend together with the operator."""
    if (custom := coin.lock.custom) and custom.leaf:
        return Spend(coin.outpoint, coin.amount, tree_of(coin.lock), custom.leaf)
    return Spend.collaborative(coin.outpoint, coin.amount, tree_of(coin.lock))


def input_of(coin: Held) -> Input:
    return Input(coin.outpoint, coin.amount, coin.lock)


def address_of(lock: Lock, network: Network) -> str:
    if lock.purpose is Purpose.VTXO:
        return _ark_address(lock.script, lock.signer, network)
    return onchain_address(lock.script, network)


@lru_cache(maxsize=1024)
def _ark_address(script: bytes, signer: bytes, network: Network) -> str:
    return ArkAddress.of(network, signer, script[2:]).encode()


def current_lock(view: View, purpose: Purpose, index: int = 0, epoch: int | None = None) -> Lock:
    """Under the present terms and delegate, and by default the newest key epoch."""
    identity = IDENTITY.need(view)
    key = KeyRef(len(identity.xpubs) - 1 if epoch is None else epoch, RECEIVE, index)
    return lock_for(identity, TERMS.need(view), purpose, key, current_delegate(view))


def find_own(view: View, script: bytes) -> OwnScript | None:
    return SCRIPTS.get(view, script.hex()) if len(script) == 34 else None


def scripts_for(view: View, purpose: Purpose) -> list[bytes]:
    keys = SCRIPTS_FOR.keys(view, f"{purpose} ")
    return [bytes.fromhex(key.partition(" ")[2]) for key in keys]
