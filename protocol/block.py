"""What a raw block pays and spends, checked against the block's hash."""

from dataclasses import dataclass
from itertools import zip_longest

from .encoding import Reader, sha256
from .errors import DecodeError
from .network import Network
from .outpoint import Outpoint

MAX_BLOCK_BYTES = 4_000_000
GENESIS = {
    Network.BITCOIN: "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f",
    Network.TESTNET: "000000000933ea01ad0ee984209779baaec3ced90fa3f408719526f8d77f4943",
    Network.TESTNET4: "00000000da84f2bafbbc53dee25a72ae507ff4914b867c565be350b0da8bf043",
    Network.SIGNET: "00000008819873e925422c1ff0f99f7cc9bbb232af63a077a480a3633bee1ef6",
    Network.MUTINYNET: "00000008819873e925422c1ff0f99f7cc9bbb232af63a077a480a3633bee1ef6",
    Network.REGTEST: "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206",
}


@dataclass(frozen=True, slots=True)
class BlockContents:
    """Only what a wallet matches against: no transaction is built, as a block holds thousands."""

    previous: str
    coinbase: str
    """The txid of its first transaction."""
    paid: frozenset[bytes]
    """Output scripts."""
    spent: frozenset[bytes]
    """Outpoints, as inputs name them."""

    @classmethod
    def parse(cls, raw: bytes, block_hash: str) -> "BlockContents":
        """Refuses a block that adds, drops or changes a transaction. Witnesses are skipped."""
        if len(raw) > MAX_BLOCK_BYTES:
            raise DecodeError("the block is larger than any can be")
        reader, paid, spent = Reader(raw, "block"), set[bytes](), set[bytes]()
        header = reader.read(80)
        if _hash(header)[::-1].hex() != block_hash:
            raise DecodeError(f"it sent another block in place of {block_hash}")
        ids = [_read_tx(raw, reader, paid, spent) for _ in range(reader.size())]
        reader.finish()
        if not ids or _merkle_root(ids) != header[36:68]:
            raise DecodeError(f"the transactions are not those of block {block_hash}")
        return cls(header[4:36][::-1].hex(), ids[0][::-1].hex(), frozenset(paid), frozenset(spent))

    def spends(self, outpoint: Outpoint) -> bool:
        return outpoint.serialize() in self.spent


def _read_tx(raw: bytes, reader: Reader, paid: set[bytes], spent: set[bytes]) -> bytes:
    """Add what the next transaction pays and spends, and give its hash."""
    version, start = reader.read(4), len(raw) - reader.remaining
    if has_witness := raw[start : start + 2] == b"\x00\x01":
        start += len(reader.read(2))
    inputs = reader.size()
    for _ in range(inputs):
        spent.add(reader.read(36))
        reader.read(reader.size() + 4)
    for _ in range(reader.size()):
        reader.read(8)
        paid.add(reader.sized())
    body = raw[start : len(raw) - reader.remaining]
    for _ in range(inputs if has_witness else 0):
        for _item in range(reader.size()):
            reader.sized()
    stripped = version + body + reader.read(4)
    if len(stripped) == 64:  # It could be a node of the merkle tree, hiding all that is below it.
        raise DecodeError("the block holds a transaction of 64 bytes")
    return _hash(stripped)


def _merkle_root(level: list[bytes]) -> bytes:
    while len(level) > 1:
        pairs = zip_longest(level[::2], level[1::2], fillvalue=level[-1])
        level = [_hash(left + right) for left, right in pairs]
    return level[0]


def _hash(data: bytes) -> bytes:
    return sha256(sha256(data))
