"""A VTXO for tests that need no node."""

from arknode.actors.policy import BLOCK
from arknode.messages.coins import KeyRef, Lock, Purpose, Vtxo
from arknode.protocol import schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vtxo_script import default_tree

OWNER, SIGNER = (schnorr.public_key(bytes([n]) * 32)[-32:] for n in (1, 2))
DELAY = Delay.from_api(86_528)
SCRIPT = default_tree(OWNER, SIGNER, DELAY).output_script
LOCK = Lock(Purpose.VTXO, SCRIPT, KeyRef(0, 0, 0), OWNER, SIGNER, DELAY)
LIFETIME = 1_008 * BLOCK
EXPIRY = 1_600_000_000


def vtxo(amount=10_000, number=0, *, depth=2, lifetime=LIFETIME, expires_at=EXPIRY, **more):
    outpoint = Outpoint.of("ab" * 32, number)
    return Vtxo(outpoint, amount, LOCK, EXPIRY - lifetime, expires_at, lifetime, depth, (), **more)


def before_expiry(blocks):
    return EXPIRY - blocks * BLOCK
