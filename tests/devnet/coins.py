"""Really signed spends of one test key's coins."""

from arknode.protocol import schnorr
from arknode.protocol.onchain import SEQUENCE_REPLACEABLE, key_path_script
from arknode.protocol.sighash import Sighasher
from arknode.protocol.tx import ANCHOR, Tx, TxIn, TxOut, total

SECRET = bytes([7]) * 32
MINE = key_path_script(schnorr.xonly_key(SECRET))
THEIRS = key_path_script(schnorr.xonly_key(bytes([8]) * 32))


def funded(chain, sats=100_000, blocks=1):
    """A new coin, as (outpoint, output)."""
    outpoint = chain.fund(MINE, sats)
    chain.mine(blocks)
    return outpoint, TxOut(sats, MINE)


def output(tx, vout=0):
    return tx.outpoint(vout), tx.outputs[vout]


def spend(*coins, fee=500, to=MINE, extra=(), version=2, sequence=SEQUENCE_REPLACEABLE, locktime=0):
    """Pay `extra`, and all that is left after the fee to `to`, as output 0."""
    spent = [out for _, out in coins]
    inputs = tuple(TxIn(outpoint, sequence) for outpoint, _ in coins)
    tx = Tx(version, inputs, (TxOut(total(spent) - total(extra) - fee, to), *extra), locktime)
    hasher, secret = Sighasher(tx, spent), schnorr.tweak_secret(SECRET)
    return tx.with_witnesses(
        [
            (schnorr.sign(secret, hasher.digest(index), bytes(32)),) if out.script == MINE else ()
            for index, out in enumerate(spent)
        ]
    )


def forged(tx):
    """The same transaction with one bit of its first signature flipped."""
    (signature,), *others = (txin.witness for txin in tx.inputs)
    return tx.with_witnesses([(signature[:-1] + bytes([signature[-1] ^ 1]),), *others])


def anchored(coin):
    """A zero-fee version 3 transaction with an anchor as output 1, like a node of an Ark tree."""
    return spend(coin, fee=0, version=3, extra=[ANCHOR])


def fee_child(parent, coin, fee=1_000, **options):
    return spend(coin, output(parent, 1), fee=fee, **{"version": 3} | options)
