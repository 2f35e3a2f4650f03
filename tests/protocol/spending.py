"""Keys, coins and a consensus check for the tests of on-chain spends."""

import pytest

from arknode.devnet.chain.kernel import first_bad_input
from arknode.protocol import schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.onchain import Coin, key_path_script
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vtxo_script import default_tree

_SECRETS = [bytes([number]) * 32 for number in range(1, 7)]
_BY_KEY = {schnorr.xonly_key(s): s for s in [*_SECRETS, *map(schnorr.tweak_secret, _SECRETS)]}

OWNER, HUB, OPERATOR, OWNER_CHANNEL, HUB_CHANNEL, STRANGER = map(schnorr.xonly_key, _SECRETS)
CHANGE = key_path_script(OWNER)
PAYEE = b"\x00\x14" + bytes(20)
EXIT_DELAY = Delay.blocks(144)


def vtxo_tree(delay=EXIT_DELAY, owner=OWNER):
    return default_tree(owner, OPERATOR, delay)


def outpoint(vout):
    return Outpoint.of("ab" * 32, vout)


def key_coins(*amounts):
    return [Coin.by_key(outpoint(100 + i), amount, OWNER) for i, amount in enumerate(amounts)]


def sign(key, digest):
    return schnorr.sign(_BY_KEY[key], digest)


def signed(spend):
    return spend.finalize([sign(r.key, r.digest) for r in spend.sign_requests()])


def consensus_accepts(tx, spent):
    return first_bad_input(tx.serialize(), [(out.amount, out.script) for out in spent]) is None


def refusal(call, *args, **kwargs):
    with pytest.raises(ProtocolError) as caught:
        call(*args, **kwargs)
    return caught.value.code
