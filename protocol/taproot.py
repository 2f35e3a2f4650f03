"""Tap trees in the shape Ark gives them, and proofs that a leaf belongs to an output."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from . import schnorr
from .encoding import Reader, sized, tagged_hash
from .errors import DecodeError, ScriptError, SignatureError
from .script import p2tr, signing_keys

LEAF_VERSION = 0xC0
UNSPENDABLE_KEY = bytes.fromhex("50929b74c1a04954b78b4b6035e97a5e078a5a0f28ec96d547bfee9ace803ac0")
"""BIP341's point with no known secret: under it, an output can be spent only by a leaf."""

_MAX_DEPTH = 128
_MAX_LEAVES = 1024
_RECALLED_BYTES = 1024

# A wallet meets the same few trees again and again, and the tweak is most of their cost.
_tweak = lru_cache(maxsize=1024)(schnorr.tweak_public)


def leaf_hash(script: bytes, version: int = LEAF_VERSION) -> bytes:
    return tagged_hash("TapLeaf", bytes([version]) + sized(script))


def branch_hash(left: bytes, right: bytes) -> bytes:
    return tagged_hash("TapBranch", min(left, right) + max(left, right))


@dataclass(frozen=True, slots=True)
class Leaf:
    """A tapscript with the control block that places it in an output."""

    script: bytes
    control_block: bytes

    def __post_init__(self) -> None:
        depth, rest = divmod(len(self.control_block) - 33, 32)
        if rest or not 0 <= depth <= _MAX_DEPTH:
            raise DecodeError("a control block has an impossible length", "bad_control_block")
        # Anyone can spend a leaf of another version, whatever its script seems to say.
        if self.control_block[0] & 0xFE != LEAF_VERSION:
            raise DecodeError("a leaf is not a tapscript", "bad_control_block")

    @property
    def hash(self) -> bytes:
        is_small = len(self.script) <= _RECALLED_BYTES
        return (_leaf_hash_again if is_small else leaf_hash)(self.script)

    @property
    def keys(self) -> tuple[bytes, ...]:
        return signing_keys(self.script)

    @property
    def internal_key(self) -> bytes:
        return self.control_block[1:33]

    def opens(self, output_script: bytes) -> bool:
        """Whether the control block proves this leaf to be part of that output."""
        node = self.hash
        for start in range(33, len(self.control_block), 32):
            node = branch_hash(node, self.control_block[start : start + 32])
        try:
            key, parity = _tweak(self.internal_key, node)
        except SignatureError:
            return False
        return p2tr(key) == output_script and parity == self.control_block[0] & 1


@dataclass(frozen=True, slots=True)
class _Layout:
    root: bytes
    output_key: bytes
    control_blocks: dict[bytes, bytes]


@dataclass(frozen=True, slots=True)
class TapTree:
    """Leaf scripts under the unspendable key. From three leaves on, order changes the output."""

    scripts: tuple[bytes, ...]
    _layout: _Layout | None = field(default=None, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 1 <= len(self.scripts) <= _MAX_LEAVES:
            raise ScriptError(f"a tap tree has from 1 to {_MAX_LEAVES} leaves")

    @classmethod
    def decode(cls, data: bytes) -> "TapTree":
        """Read a PSBT's `taptree` field. Clients disagree on its depths, so all ignore them."""
        reader = Reader(data, "taptree field")
        scripts: list[bytes] = []
        while reader.remaining and len(scripts) <= _MAX_LEAVES:
            if reader.read(2)[1] != LEAF_VERSION:
                raise DecodeError("the taptree field holds a leaf that is not a tapscript")
            scripts.append(reader.sized())
        return cls(tuple(scripts))

    def encode(self) -> bytes:
        return b"".join(bytes([1, LEAF_VERSION]) + sized(script) for script in self.scripts)

    @property
    def merkle_root(self) -> bytes:
        return self._laid_out().root

    @property
    def output_key(self) -> bytes:
        return self._laid_out().output_key

    @property
    def output_script(self) -> bytes:
        return p2tr(self.output_key)

    def leaf(self, script: bytes) -> Leaf:
        control_block = self._laid_out().control_blocks.get(script)
        if control_block is None:
            raise ScriptError("the script is not a leaf of this tap tree", "unknown_leaf")
        return Leaf(script, control_block)

    def _laid_out(self) -> _Layout:
        if (layout := self._layout) is None:
            is_small = sum(map(len, self.scripts)) <= _RECALLED_BYTES
            layout = (_lay_out_again if is_small else _lay_out)(tuple(self.scripts))
            object.__setattr__(self, "_layout", layout)
        return layout


_Subtree = tuple[bytes, list[int]]  # Its hash, and the indexes of the leaves under it.


def _lay_out(scripts: Sequence[bytes]) -> _Layout:
    """Pair neighbours, join an odd leaf to the last pair, then merge from a queue."""
    paths = [b""] * len(scripts)

    def join(left: _Subtree, right: _Subtree) -> _Subtree:
        for (_, indexes), (sibling, _) in ((left, right), (right, left)):
            for index in indexes:
                paths[index] += sibling
        return branch_hash(left[0], right[0]), left[1] + right[1]

    leaves = [(leaf_hash(script), [index]) for index, script in enumerate(scripts)]
    queue = deque(map(join, leaves[::2], leaves[1::2]))
    if len(leaves) % 2:
        queue.append(join(queue.pop(), leaves[-1]) if queue else leaves[-1])
    while len(queue) > 1:
        queue.append(join(queue.popleft(), queue.popleft()))
    root = queue[0][0]
    key, parity = _tweak(UNSPENDABLE_KEY, root)
    head = bytes([LEAF_VERSION | parity]) + UNSPENDABLE_KEY
    return _Layout(root, key, {s: head + path for s, path in zip(scripts, paths, strict=True)})


_leaf_hash_again = lru_cache(maxsize=512)(leaf_hash)
_lay_out_again = lru_cache(maxsize=512)(_lay_out)
