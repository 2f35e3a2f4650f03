"""A backup of VTXOs: all that their exit needs but the seed, as JSON signed by the wallet.

A signed transaction does not show when its batch expires, nor which other leaves its inputs had.
The wallet checked those when it took each coin, and its seal is what carries that check over.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from . import schnorr
from .ancestry import MAX_INPUTS, Ancestor, Role, descend
from .branch import check_offchain_shape
from .delay import Delay
from .embit_bridge import HARDENED
from .encoding import from_hex, sha256, tagged_hash
from .errors import DecodeError, ProtocolError, VerificationError
from .network import Network
from .outpoint import Outpoint
from .script import subdust_script
from .spend import check_distinct
from .taproot import TapTree
from .text import is_plain
from .tx import MAX_MONEY, Tx, TxOut, total
from .witness import verify_witnesses

FORMAT, VERSION = "arknode-vtxos", 1
MAX_PACKAGE_BYTES = 16 << 20
MAX_LABEL_BYTES = 256

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Entry:
    outpoint: Outpoint
    amount: int
    leaves: tuple[bytes, ...]
    label: str = ""
    key: tuple[int, int, int] | None = None
    """The account, branch and index of a wallet's own coin. A custom script has none."""
    channel: bytes = b""
    """If it funds a channel, that channel as the node stores it."""


@dataclass(frozen=True, slots=True)
class Link:
    """A signed off-chain transaction."""

    tx: Tx
    role: Role
    delay: Delay | None


@dataclass(frozen=True, slots=True)
class Package:
    network: Network
    wallet: bytes
    """The x-only key that seals it."""
    terms: bytes
    """The operator's terms, as the node stores them."""
    vtxos: tuple[Entry, ...]
    commitments: tuple[Tx, ...]
    links: tuple[Link, ...]
    """Parents first."""
    seal: bytes = b""
    delegates: tuple[bytes, ...] = ()
    """Every x-only key that the wallet's scripts have named, which its words do not hold."""

    @property
    def content_hash(self) -> bytes:
        return sha256(replace(self, seal=b"").serialize())

    def serialize(self) -> bytes:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "network": self.network.value,
            "wallet": self.wallet.hex(),
            "terms": self.terms.hex(),
            "vtxos": [
                {
                    "outpoint": entry.outpoint,
                    "amount": entry.amount,
                    "leaves": [leaf.hex() for leaf in entry.leaves],
                    "label": entry.label,
                    "key": entry.key,
                    **({"channel": entry.channel.hex()} if entry.channel else {}),
                }
                for entry in self.vtxos
            ],
            "commitments": [tx.hex() for tx in self.commitments],
            "transactions": [
                {"tx": at.tx.hex(), "role": at.role.value, "delay": at.delay and at.delay.sequence}
                for at in self.links
            ],
            **({"delegates": [key.hex() for key in self.delegates]} if self.delegates else {}),
            "seal": self.seal.hex(),
        }
        return json.dumps(document, indent=1).encode()

    def check_owner(self, network: Network, wallet: bytes) -> None:
        if not schnorr.verify(self.wallet, seal_digest(self.content_hash), self.seal):
            raise VerificationError("the package was altered after its export", "package_altered")
        if self.network is not network:
            message = f"the package is for {self.network}, and this wallet is on {network}"
            raise VerificationError(message, "wrong_network")
        if self.wallet != wallet:
            raise VerificationError("the package is from another seed", "foreign_package")

    def verify(self) -> dict[str, Ancestor]:
        """Check every link, signature and amount up to the commitments. Returns parents first."""
        txs = {tx.txid: tx for tx in self.commitments}
        verified: dict[str, Ancestor] = {}
        check_distinct([txin.outpoint for link in self.links for txin in link.tx.inputs])
        for link in self.links:
            verified[link.tx.txid] = _verify_link(link, txs, verified)
            txs[link.tx.txid] = link.tx
        check_distinct([entry.outpoint for entry in self.vtxos])
        for entry in self.vtxos:
            txid, script = entry.outpoint.txid, TapTree(entry.leaves).output_script
            if txid not in verified or verified[txid].role is Role.CHECKPOINT:
                raise VerificationError(f"nothing makes {entry.outpoint}", "ancestor_missing")
            claimed = [TxOut(entry.amount, form) for form in (script, subdust_script(script))]
            if txs[txid].output(entry.outpoint.vout) not in claimed:
                message = f"{entry.outpoint} does not pay {entry.amount} sat to its script"
                raise VerificationError(message, "amount_mismatch")
        return verified


def seal_digest(content_hash: bytes) -> bytes:
    """Tagged, so that no seal can pass for the signature of a transaction."""
    return tagged_hash("arknode/package", content_hash)


def parse_package(data: bytes) -> Package:
    """Raises nothing but `ProtocolError`."""
    if len(data) > MAX_PACKAGE_BYTES:
        raise DecodeError(f"a package has at most {MAX_PACKAGE_BYTES} bytes", "package_too_large")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        if FORMAT.encode() in data[:64]:
            raise DecodeError("the package is cut short or damaged", "package_truncated") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DecodeError("that is not a package of VTXOs", "not_a_package")
    if _typed(document.get("version"), int, "version") != VERSION:
        message = f"this release reads only version {VERSION} of the package format"
        raise DecodeError(message, "package_version")
    names = "format version network wallet terms vtxos commitments transactions seal"
    fields = _object(document, f"{names} delegates" if "delegates" in document else names)
    return Package(
        Network.parse(_typed(fields["network"], str, "network")),
        _hex(fields["wallet"], "wallet", 32),
        _hex(fields["terms"], "terms"),
        _each(fields["vtxos"], "vtxos", _entry),
        _each(fields["commitments"], "commitments", _tx),
        _each(fields["transactions"], "transactions", _link),
        _hex(fields["seal"], "seal", 64),
        _each(fields.get("delegates", []), "delegates", lambda key: _hex(key, "delegate", 32)),
    )


def lineage(txids: Iterable[str], ancestors: Mapping[str, Ancestor]) -> dict[str, Ancestor]:
    """Those of the ancestors that lead to these transactions, in their order."""
    wanted = set(txids)
    for txid, ancestor in reversed(list(ancestors.items())):
        if txid in wanted:
            wanted.update(ancestor.parents)
    return {txid: ancestor for txid, ancestor in ancestors.items() if txid in wanted}


def _verify_link(link: Link, txs: Mapping[str, Tx], verified: Mapping[str, Ancestor]) -> Ancestor:
    tx, above = link.tx, [txin.outpoint for txin in link.tx.inputs]
    parents = {at.txid: verified[at.txid] for at in above if at.txid in verified}
    known: Collection[str] = txs if link.role is Role.TREE and link.delay else parents
    if not 0 < len(above) <= MAX_INPUTS or any(at.txid not in known for at in above):
        raise VerificationError(f"a parent of {tx.txid} is missing", "ancestor_missing")
    spent = [txs[at.txid].output(at.vout) for at in above]
    check_offchain_shape(tx, total(spent))
    verify_witnesses(tx, spent)
    return descend(tx, link.role, parents, link.delay)


def _entry(value: object) -> Entry:
    extra = " channel" if isinstance(value, dict) and "channel" in value else ""
    fields = _object(value, f"outpoint amount leaves label key{extra}")
    label, key = _typed(fields["label"], str, "label"), None
    if not is_plain(label) or len(label.encode()) > MAX_LABEL_BYTES:
        raise _wrong("label")
    if fields["key"] is not None:
        path = _each(fields["key"], "key", lambda part: _number(part, "key", HARDENED - 1))
        if len(path) != 3:
            raise _wrong("key")
        key = (path[0], path[1], path[2])
    leaves = _each(fields["leaves"], "leaves", lambda leaf: _hex(leaf, "leaf"))
    outpoint = Outpoint(_typed(fields["outpoint"], str, "outpoint"))
    amount = _number(fields["amount"], "amount", MAX_MONEY)
    return Entry(outpoint, amount, leaves, label, key, _hex(fields.get("channel", ""), "channel"))


def _link(value: object) -> Link:
    fields = _object(value, "tx role delay")
    if fields["role"] not in list(Role):
        raise _wrong("role")
    sequence = fields["delay"]
    delay = None if sequence is None else Delay.from_sequence(_number(sequence, "delay", 1 << 31))
    return Link(_tx(fields["tx"]), Role(fields["role"]), delay)


def _tx(value: object) -> Tx:
    return Tx.from_hex(_typed(value, str, "transaction"))


def _object(value: object, names: str) -> dict[str, Any]:
    if not isinstance(value, dict) or set(value) != set(names.split()):
        raise DecodeError(f"the package lacks an object with just these fields: {names}")
    return value


def _each(value: object, name: str, read: Callable[[object], T]) -> tuple[T, ...]:
    return tuple(map(read, _typed(value, list, name)))


def _hex(value: object, name: str, size: int | None = None) -> bytes:
    return from_hex(_typed(value, str, name), f"the package's {name}", size)


def _number(value: object, name: str, most: int) -> int:
    if not 0 <= (number := _typed(value, int, name)) <= most:
        raise _wrong(name)
    return number


def _typed(value: object, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise _wrong(name)
    return value


def _wrong(name: str) -> ProtocolError:
    return DecodeError(f"the package has an impossible value for {name}")
