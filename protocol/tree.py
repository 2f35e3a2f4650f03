"""Building the transaction trees under a commitment, as an operator does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from . import musig
from .delay import Delay
from .errors import ProtocolError
from .outpoint import Outpoint
from .psbt import Psbt, PsbtInput
from .script import p2tr
from .taproot import leaf_hash
from .tx import ANCHOR, TRUC_VERSION, Tx, TxIn, TxOut, total
from .vtxo_script import sweep_script

VTXO_RADIX, CONNECTOR_RADIX = 2, 4


@dataclass(frozen=True, slots=True)
class TreeLeaf:
    """What one intent gets, and the 33-byte keys that sign every transaction above it."""

    outputs: tuple[TxOut, ...]
    cosigners: tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class TreeNode:
    psbt: Psbt
    children: Mapping[int, str]
    """Output index to txid."""
    leaf: int | None = None
    """Which of the given leaves it is, if it is one."""


@dataclass(frozen=True, slots=True)
class Tree:
    """A tree whose shape is fixed. `output` funds it; `nodes` hangs it from that output."""

    output: TxOut
    outputs: tuple[TxOut, ...]
    cosigners: tuple[bytes, ...]
    lifetime: Delay | None
    branches: tuple["Tree", ...] = ()
    leaf: int | None = None

    def nodes(self, funding: Outpoint) -> list[TreeNode]:
        """Every transaction, parents first."""
        return list(self._nodes(funding))

    def _nodes(self, funding: Outpoint) -> Iterator[TreeNode]:
        tx = Tx(TRUC_VERSION, (TxIn(funding),), (*self.outputs, ANCHOR))
        entry = PsbtInput(self.output, cosigners=self.cosigners, expiry=self.lifetime)
        below = [branch.nodes(tx.outpoint(vout)) for vout, branch in enumerate(self.branches)]
        children = {vout: nodes[0].psbt.txid for vout, nodes in enumerate(below)}
        yield TreeNode(Psbt(tx, (entry,)), children, self.leaf)
        for nodes in below:
            yield from nodes


def sweep_root(forfeit_key: bytes, lifetime: Delay) -> bytes:
    """The merkle root that tweaks every output inside a VTXO tree."""
    return leaf_hash(sweep_script(forfeit_key, lifetime))


def tree_script(cosigners: Sequence[bytes], merkle_root: bytes | None) -> bytes:
    return p2tr(musig.output_key(cosigners, merkle_root))


def vtxo_tree(leaves: Sequence[TreeLeaf], forfeit_key: bytes, lifetime: Delay) -> Tree:
    return _grow(leaves, VTXO_RADIX, sweep_root(forfeit_key, lifetime), lifetime)


def connector_tree(count: int, connector: TxOut, key: bytes) -> Tree:
    """`count` leaves that each pay `connector`, under one untweaked 33-byte key."""
    return _grow([TreeLeaf((connector,), (key,))] * count, CONNECTOR_RADIX, None, None)


def _grow(
    leaves: Sequence[TreeLeaf], radix: int, merkle_root: bytes | None, lifetime: Delay | None
) -> Tree:
    def node(
        outputs: tuple[TxOut, ...],
        keys: Sequence[bytes],
        branches: tuple[Tree, ...] = (),
        leaf: int | None = None,
    ) -> Tree:
        distinct: dict[bytes, bytes] = {}
        for key in keys:
            distinct.setdefault(key[1:], key)
        cosigners = tuple(distinct.values())
        output = TxOut(total(outputs), tree_script(cosigners, merkle_root))
        return Tree(output, outputs, cosigners, lifetime, branches, leaf)

    def join(group: Sequence[Tree]) -> Tree:
        keys = [key for branch in group for key in branch.cosigners]
        return node(tuple(branch.output for branch in group), keys, tuple(group))

    if not leaves or not all(leaf.cosigners for leaf in leaves):
        raise ProtocolError("a tree needs leaves, each with a cosigner", "empty_tree")
    level = [node(leaf.outputs, leaf.cosigners, leaf=index) for index, leaf in enumerate(leaves)]
    while len(level) > 1:
        width = min(radix, len(level))
        whole = len(level) - len(level) % width  # What is left over moves up unchanged.
        level = [join(level[at : at + width]) for at in range(0, whole, width)] + level[whole:]
    return level[0]
