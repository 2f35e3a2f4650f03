"""Wallets whose scripts name a delegate, which need not exist."""

from arknode.protocol import schnorr
from arknode.storage.coins import VTXOS
from arknode.storage.delegate_keys import KEY_IN_USE

DELEGATE, OTHER = (schnorr.xonly_key(bytes([n]) * 32) for n in (0xD1, 0xD2))


def name_delegate(node, key=DELEGATE):
    """Gives its first address."""
    with node.process.store.write() as txn:
        KEY_IN_USE.put(txn, "", key.hex())
    return node.address()


def coins_of(node):
    with node.process.store.read() as view:
        return [coin.vtxo for coin in VTXOS.values(view)]


def delegates_of(node):
    return [vtxo.lock.delegate for vtxo in coins_of(node)]
