"""Wallets with on-chain coins, on a chain that mines only when a test says so."""

import hashlib

from embit import bip32, bip39
from embit.psbt import PSBT

from arknode.actors.scripts import current_lock
from arknode.messages.coins import KeyRef, Purpose
from arknode.protocol import embit_bridge
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from arknode.protocol.onchain import Coin, send_all
from arknode.protocol.private_key import PrivateKey
from arknode.storage.onchain import SPENDS
from arknode.storage.runtime import TIMERS
from tests.books import outside_address

PAYEE = outside_address(1)
WORDS = "abandon " * 11 + "about"


def fund(node, *amounts, purpose=Purpose.ONCHAIN):
    """Confirmed coins."""
    world = node.process.world
    address = node.address(onchain=purpose is Purpose.ONCHAIN, boarding=purpose is Purpose.BOARDING)
    script = onchain_script(address, Network.REGTEST)
    outpoints = [world.chain.fund(script, amount) for amount in amounts]
    mine(node, 6)
    return outpoints


def mine(node, blocks=1):
    node.process.world.chain.mine(blocks)
    node.sync()


def phase(node, operation):
    with node.process.store.read() as view:
        spend = SPENDS.get(view, operation.id)
    return spend and spend.phase


def timers(node, actor="onchain"):
    with node.process.store.read() as view:
        return [key.partition(" ")[2] for key in TIMERS.keys(view, f"{actor} ")]


def in_mempool(world, txid):
    return txid in [record.tx.txid for record in world.chain.mempool()]


def rival_spend(node, outpoint, amount, rate=50):
    """What another device with the same seed would sign."""
    with node.process.store.read() as view:
        owner = current_lock(view, Purpose.ONCHAIN).owner
    script = onchain_script(outside_address(99), Network.REGTEST)
    draft = send_all([Coin.by_key(outpoint, amount, owner)], script, rate)
    return node.process.env.finalized(draft, lambda _: KeyRef(0, 0, 0))


def paper_key(number=0, compressed=True, version=0xEF):
    secret = hashlib.sha256(b"paper %d" % number).digest()
    return embit_bridge.base58_encode(bytes([version]) + secret + b"\x01" * compressed)


def signed_elsewhere(text):
    """By embit's PSBT code, which the node does not use, and with nothing but the words."""
    psbt = PSBT.from_string(text)
    assert psbt.sign_with(bip32.HDKey.from_seed(bip39.mnemonic_to_seed(WORDS)))
    return psbt.to_string()


def fund_key(node, wif, amount):
    """Pay each script of a private key, and return the total."""
    scripts = PrivateKey.from_wif(wif, Network.REGTEST).scripts
    for script in scripts:
        node.process.world.chain.fund(script, amount)
    node.process.world.chain.mine()
    return amount * len(scripts)
