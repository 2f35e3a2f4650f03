"""The contract of a Lightning swap: a coin for whoever shows a preimage, or else for its sender."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from . import schnorr
from .address import ArkAddress
from .closure import Closure
from .delay import Delay
from .embit_bridge import ripemd160
from .encoding import sha256, tagged_hash
from .errors import ScriptError
from .network import Network
from .onchain import Coin
from .outpoint import Outpoint
from .psbt import Psbt
from .script import push, taproot_key
from .spend import Spend
from .taproot import TapTree
from .tx import Tx
from .vtxo_script import tree_of

DEVNET_EMULATOR_SECRET = sha256(b"arknode devnet emulator")
"""Known to all, so that the development solver can push refunds. Only regtest trusts it."""
NO_RANDOMNESS = bytes(32)
"""The auxiliary bytes of the signature that a preimage comes from, which make it repeatable."""

_EMULATORS = {
    Network.BITCOIN: "39c196415da47b26456a101daaa12ba9e445bfe153197f1e2b750bf40e52092e",
    Network.MUTINYNET: "f823b9b2febc81f4af967e77aed2f541cbd3397c6d8f5a72e32eb7b471af889a",
    Network.REGTEST: "999413c46fa10ada5cbc4bcc79a1d09160c2ba3cfc812705d7a13e5e545fb2a9",
}
_HEADROOM_STEPS = 8


class Path(IntEnum):
    """The leaves, by their place in the tree. The emulator cosigns those that are pushed."""

    CLAIM = 0
    REFUND_TOGETHER = 1
    REFUND = 2
    EXIT_CLAIM = 3
    EXIT_TOGETHER = 4
    EXIT_REFUND = 5
    PUSHED_CLAIM = 6
    PUSHED_REFUND = 7
    PUSHED_LATE_REFUND = 8


@dataclass(frozen=True, slots=True)
class Contract:
    """Keys are x-only. The two scripts are where a pushed refund and a pushed claim must pay."""

    sender: bytes
    receiver: bytes
    operator: bytes
    emulator: bytes
    payment_hash: bytes
    locktime: int
    claim_delay: Delay
    refund_delay: Delay
    sender_script: bytes
    receiver_script: bytes
    leaves: int = 9
    """Older solvers leave the last leaf out."""

    @property
    def tree(self) -> TapTree:
        return _tree(self)

    @property
    def script(self) -> bytes:
        return self.tree.output_script

    def address(self, network: Network) -> str:
        return ArkAddress.of(network, self.operator, self.tree.output_key).encode()

    def leaf(self, path: Path) -> bytes:
        if path >= self.leaves:
            raise ScriptError(f"this contract has no leaf {path:d}", "unknown_leaf")
        return self.tree.scripts[path]

    def spend(
        self, path: Path, outpoint: Outpoint, amount: int, preimage: bytes | None = None
    ) -> Spend:
        """The input of a payment or a proof. A claim gets its preimage here or when signed."""
        return Spend(outpoint, amount, self.tree, self.leaf(path), self._condition(preimage))

    def exit_coin(
        self, path: Path, outpoint: Outpoint, amount: int, preimage: bytes | None = None
    ) -> Coin:
        """The input of an on-chain spend of the unrolled lockup."""
        spend = self.spend(path, outpoint, amount, preimage)
        leaf = self.tree.leaf(spend.leaf_script)
        return Coin(outpoint, spend.output, leaf, spend.closure.sequence, spend.condition or ())

    def opens(self, preimage: bytes) -> bool:
        return len(preimage) == 32 and sha256(preimage) == self.payment_hash

    def preimage_in(self, spender: Psbt | Tx) -> bytes | None:
        """The preimage, if a condition field or a witness of this transaction shows it."""
        if isinstance(spender, Tx):
            stacks = [txin.witness for txin in spender.inputs]
        else:
            stacks = [(*(i.condition or ()), *(i.final_witness or ())) for i in spender.inputs]
        return next((item for stack in stacks for item in stack if self.opens(item)), None)

    def _condition(self, preimage: bytes | None) -> tuple[bytes, ...] | None:
        if preimage is not None and not self.opens(preimage):
            raise ScriptError("that is not the preimage of this swap", "condition_not_met")
        return None if preimage is None else (preimage,)


def emulator_keys(network: Network) -> tuple[bytes, ...]:
    """The emulators that a contract may name. They are pinned: a solver's own could rob us."""
    known = (bytes.fromhex(_EMULATORS[network]),) if network in _EMULATORS else ()
    if network is Network.REGTEST:
        return (schnorr.xonly_key(DEVNET_EMULATOR_SECRET), *known)
    return known


def covenant(script: bytes) -> bytes:
    """The emulator's rule: the output at this input's index pays `script` at least the input."""
    return bytes.fromhex("cd76d15188") + push(taproot_key(script)) + bytes.fromhex("88cfcdc9a2")


def covenant_key(emulator: bytes, script: bytes) -> bytes:
    from btclib_secp256k1 import xonly

    return xonly.tweak_add(schnorr.xonly(emulator), _tweak(script))[0]


def covenant_secret(emulator_secret: bytes, script: bytes) -> bytes:
    from btclib_secp256k1 import xonly

    return xonly.prvkey_tweak_add(emulator_secret, _tweak(script))


def receive_refund_delay(claim_delay: Delay) -> Delay:
    """When the solver may take an unrolled lockup back: eight steps after we may claim it."""
    return Delay.from_sequence(claim_delay.sequence + _HEADROOM_STEPS)


def preimage_digest(key: bytes, salt: bytes | None) -> bytes:
    """What `key` signs, with `NO_RANDOMNESS`; the preimage is the SHA-256 of that signature.

    Without a salt, a key that is issued twice repeats a preimage that is already public.
    """
    if salt is None:
        return sha256(b"Arkade-RFQ-Preimage-v1" + key + bytes(4))
    return sha256(b"Arkade-Contract-Preimage-Salted-v1" + key + salt)


def derive_preimage(secret: bytes, salt: bytes | None) -> bytes:
    digest = preimage_digest(schnorr.xonly_key(secret), salt)
    return sha256(schnorr.sign(secret, digest, NO_RANDOMNESS))


def hash_lock(payment_hash: bytes) -> bytes:
    """SIZE 32 EQUALVERIFY HASH160 <hash> EQUAL: Lightning settles only a preimage of 32 bytes."""
    return bytes.fromhex("82012088a9") + push(ripemd160(payment_hash)) + b"\x87"


def _tweak(script: bytes) -> bytes:
    return tagged_hash("ArkScriptHash", covenant(script))


@lru_cache(maxsize=256)
def _tree(contract: Contract) -> TapTree:
    sender, receiver, operator = contract.sender, contract.receiver, contract.operator
    lock, delay = hash_lock(contract.payment_hash), contract.claim_delay
    to_receiver = covenant_key(contract.emulator, contract.receiver_script)
    to_sender = covenant_key(contract.emulator, contract.sender_script)
    leaves = (
        Closure((receiver, operator), condition=lock),
        Closure((sender, receiver, operator)),
        Closure((sender, operator), locktime=contract.locktime),
        Closure((receiver,), delay, condition=lock),
        Closure((sender, receiver), delay),
        Closure((sender,), contract.refund_delay),
        Closure((operator, to_receiver), condition=lock),
        Closure((operator, receiver, to_sender)),
        Closure((operator, to_sender), locktime=contract.locktime),
    )
    return tree_of(*leaves[: contract.leaves])
