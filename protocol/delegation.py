"""Delegated renewal: what an owner signs so that a delegate can join a batch in its place.

A request is a register intent that names the delegate as its cosigner, and for each live coin a
forfeit that lacks its connector. `delegation_checks` has what a delegate asks of one.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from . import schnorr
from .address import ArkAddress
from .closure import Closure, ClosureKind
from .encoding import from_hex
from .errors import DecodeError, ScriptError, SignatureError, VerificationError
from .forfeit import Connector
from .intent import IntentKind, IntentMessage, build_proof, proof_outputs
from .json_fields import Fields, Json
from .network import Network
from .outpoint import Outpoint
from .psbt import Psbt, PsbtInput, Sign
from .sighash import SIGHASH_ALL, SIGHASH_ANYONECANPAY, split_signature
from .spend import Spend, verify_leaf_spend
from .taproot import TapTree
from .tx import ANCHOR, MAX_MONEY, TRUC_VERSION, Tx, TxIn, TxOut

PARTIAL_SIGHASH = SIGHASH_ALL | SIGHASH_ANYONECANPAY
"""Covers the coin and both outputs, and so fits any second input."""
MAX_COINS = 256
"""In one request. An operator's default limit on a proof's weight admits fewer."""
MAX_REPLACED = 32


@dataclass(frozen=True, slots=True)
class DelegateInfo:
    key: bytes
    """Compressed, as an intent names its cosigner. A script holds it x-only."""
    fee: int
    """Sats for each request, however many coins it has."""
    address: str

    @classmethod
    def from_json(cls, value: object) -> "DelegateInfo":
        fields = Fields.of(value, "the delegate's info")
        key = from_hex(fields.text("pubkey"), "the delegate's key", 33)
        if not schnorr.is_public_key(key):
            raise fields.wrong("pubkey", "a public key")
        if (fee := fields.number("fee", 0)) > MAX_MONEY:
            raise fields.wrong("fee", "an amount")
        names = ("delegateAddress", "delegatorAddress", "delegate_address", "delegator_address")
        addresses = {fields.text(name) for name in names if fields.has(name)} - {""}
        if len(addresses) > 1:
            raise DecodeError("the delegate's info names two different addresses")
        return cls(key, fee, addresses.pop() if addresses else "")

    def to_json(self) -> Json:
        return {
            "pubkey": self.key.hex(),
            "fee": str(self.fee),
            "delegateAddress": self.address,
            "delegatorAddress": self.address,
        }

    def fee_output(self, network: Network, signers: Collection[bytes], dust: int) -> TxOut | None:
        """What pays it through this operator, or None if it is free."""
        if not self.fee:
            return None
        address = ArkAddress.decode(self.address)
        address.check_payable(network, signers)
        if self.fee < dust:
            message = f"the delegate's fee of {self.fee} sats is below the least coin, {dust}"
            raise VerificationError(message, "delegate_fee_below_dust")
        return TxOut(self.fee, address.script)


@dataclass(frozen=True, slots=True)
class Request:
    message: str
    proof: Psbt
    forfeits: tuple[Psbt, ...]
    reject_replace: bool = False
    """Whether to refuse it, and not cancel them, if pending requests share a coin with it."""
    replaces: tuple[str, ...] = ()
    """The ids of its owner's earlier requests, as nothing else says which of two is the later.

    Only this project's delegate reads it.
    """

    @classmethod
    def from_json(cls, value: object) -> "Request":
        """Only reads it: `check_request` says whether it is sound."""
        fields = Fields.of(value, "the request")
        intent = fields.part("intent")
        texts = _either(fields, "forfeit_txs", "forfeitTxs", [])
        reject = _either(fields, "reject_replace", "rejectReplace", False)
        if not isinstance(texts, list) or len(texts) > MAX_COINS:
            raise fields.wrong("forfeit_txs", f"a list of at most {MAX_COINS}")
        if not isinstance(reject, bool):
            raise fields.wrong("reject_replace", "true or false")
        message, text = intent.values.get("message"), intent.values.get("proof")
        if not (isinstance(message, str) and message.isascii() and isinstance(text, str)):
            raise fields.wrong("intent", "a message and a proof")
        IntentMessage.decode(message)
        proof = Psbt.from_base64(text)
        if not 1 <= len(proof.inputs) - 1 <= MAX_COINS:
            raise DecodeError(f"a request renews from 1 to {MAX_COINS} coins")
        forfeits = tuple(map(Psbt.from_base64, texts))
        if any(len(forfeit.inputs) != 1 for forfeit in forfeits):
            raise DecodeError("a forfeit of the request does not have exactly one input")
        ids = fields.values.get("replaces", [])
        if not isinstance(ids, list) or len(ids) > MAX_REPLACED:
            raise fields.wrong("replaces", f"a list of at most {MAX_REPLACED}")
        replaces = tuple(from_hex(id, "an id in `replaces`", 32).hex() for id in ids)
        return cls(message, proof, forfeits, reject, replaces)

    def to_json(self) -> Json:
        return {
            "intent": {"message": self.message, "proof": self.proof.to_base64()},
            "forfeit_txs": [forfeit.to_base64() for forfeit in self.forfeits],
            "reject_replace": self.reject_replace,
            **({"replaces": list(self.replaces)} if self.replaces else {}),
        }

    @property
    def id(self) -> str:
        """The proof's txid, which covers the message, the coins and the outputs."""
        return self.proof.txid

    @property
    def intent(self) -> IntentMessage:
        return IntentMessage.decode(self.message)

    @property
    def outpoints(self) -> tuple[Outpoint, ...]:
        return tuple(txin.outpoint for txin in self.proof.tx.inputs[1:])

    @property
    def outputs(self) -> tuple[TxOut, ...]:
        """As the proof has them, with any asset packet."""
        return proof_outputs(self.proof)

    def forfeit_of(self, outpoint: Outpoint) -> Psbt | None:
        return next((f for f in self.forfeits if f.tx.inputs[0].outpoint == outpoint), None)

    def signed(self, keys: Collection[bytes], sign: Sign) -> "Request":
        forfeits = tuple(forfeit.signed(keys, sign) for forfeit in self.forfeits)
        return replace(self, proof=self.proof.signed(keys, sign), forfeits=forfeits)


def build_request(
    spends: Sequence[Spend],
    outputs: Sequence[TxOut],
    delegate_key: bytes,
    valid_at: int,
    forfeit_script: bytes,
    dust: int,
    expired: Collection[Outpoint] = (),
    expire_at: int = 0,
) -> Request:
    """Unsigned. `spends` name the leaf of the proof; those that are `expired` get no forfeit."""
    message = IntentMessage(IntentKind.REGISTER, expire_at, valid_at, (), (delegate_key,)).encode()
    forfeits = tuple(
        build_partial_forfeit(spend, delegate_key, forfeit_script, dust)
        for spend in spends
        if spend.outpoint not in expired
    )
    return Request(message, build_proof(message, spends, outputs), forfeits)


def delegate_leaf(tree: TapTree, delegate_key: bytes) -> bytes:
    """The leaf that the owner, this delegate and the operator spend together."""
    for script in tree.scripts:
        if _names_delegate(Closure.decode(script), delegate_key):
            return script
    raise ScriptError("the coin's script has no leaf for this delegate", "no_delegate_leaf")


def build_partial_forfeit(
    coin: Spend, delegate_key: bytes, forfeit_script: bytes, dust: int
) -> Psbt:
    """Unsigned. It pays out `dust` more than it spends, which the connector will bring."""
    leaf = coin.tree.leaf(delegate_leaf(coin.tree, delegate_key))
    entry = PsbtInput(coin.output, (leaf,), sighash_type=PARTIAL_SIGHASH)
    return Psbt(_partial_tx(coin.outpoint, coin.amount, forfeit_script, dust), (entry,))


def verify_partial_forfeit(
    forfeit: Psbt,
    outpoint: Outpoint,
    output: TxOut,
    delegate_key: bytes,
    signers: Collection[bytes],
    forfeit_script: bytes,
    dust: int,
) -> None:
    """Raise unless an operator on these terms would take it, once the delegate completes it."""
    if forfeit.tx != _partial_tx(outpoint, output.amount, forfeit_script, dust):
        message = f"the forfeit of {outpoint} is not the transaction that the operator expects"
        raise VerificationError(message, "forfeit_mismatch")
    if forfeit.spent != (output,):
        message = f"the forfeit of {outpoint} misstates what it spends"
        raise VerificationError(message, "forfeit_wrong_inputs")
    entry, operators = forfeit.inputs[0], set(map(schnorr.xonly, signers))
    closure, later = Closure.decode(entry.leaf.script), {*operators, schnorr.xonly(delegate_key)}
    owners = set(closure.keys) - later
    if not (_names_delegate(closure, delegate_key) and owners and operators & set(closure.keys)):
        message = f"the forfeit of {outpoint} does not spend the leaf of this delegate and operator"
        raise ScriptError(message, "no_delegate_leaf")
    verify_leaf_spend(forfeit, 0, later, any_sighash=True)
    # An operator verifies every signature that it is sent, so a stray one would fail the batch.
    found = [(s.key, s.leaf_hash, split_signature(s.signature)[1]) for s in entry.leaf_signatures]
    if sorted(found) != [(owner, entry.leaf.hash, PARTIAL_SIGHASH) for owner in sorted(owners)]:
        message = f"the forfeit of {outpoint} must be signed ALL|ANYONECANPAY, by its owner alone"
        raise SignatureError(message, "bad_sighash_type")


def complete_forfeit(partial: Psbt, connector: Connector) -> Psbt:
    """With its connector, for the delegate to sign input 0. Nothing unverified is passed on."""
    coin = partial.inputs[0]
    if partial.spent_output(0).amount + connector.output.amount != partial.tx.output(0).amount:
        message = f"the forfeit was not signed for a connector of {connector.output.amount} sats"
        raise VerificationError(message, "forfeit_mismatch")
    tx = replace(partial.tx, inputs=(partial.tx.inputs[0], TxIn(connector.outpoint)))
    entry = PsbtInput(coin.witness_utxo, coin.leaves, coin.leaf_signatures)
    return Psbt(tx, (entry, PsbtInput(connector.output)))


def connector_of(final: Psbt) -> Connector:
    """The connector that a final forfeit claims to spend. Where it comes from is unchecked."""
    if len(final.inputs) != 2:
        raise VerificationError(f"{final.txid} is not a forfeit", "forfeit_wrong_inputs")
    return Connector(final.tx.inputs[1].outpoint, final.spent_output(1))


def verify_final_forfeit(
    final: Psbt, partial: Psbt, connector: Connector, signers: Collection[bytes]
) -> None:
    """Raise unless it is `partial` with this connector, signed by all but the operator.

    The owner's signature fits any connector: the caller must trace this one to a commitment.
    """
    expected = complete_forfeit(partial, connector)
    if final.tx != expected.tx:
        message = f"{final.txid} is not the delegated forfeit with that connector"
        raise VerificationError(message, "forfeit_mismatch")
    signed = replace(expected.inputs[0], leaf_signatures=final.inputs[0].leaf_signatures)
    skip = frozenset(map(schnorr.xonly, signers))
    verify_leaf_spend(expected.with_inputs({0: signed}), 0, skip, any_sighash=True)


def _partial_tx(outpoint: Outpoint, amount: int, forfeit_script: bytes, dust: int) -> Tx:
    return Tx(TRUC_VERSION, (TxIn(outpoint),), (TxOut(amount + dust, forfeit_script), ANCHOR))


def _names_delegate(closure: Closure, delegate_key: bytes) -> bool:
    together = closure.kind is ClosureKind.MULTISIG and len(closure.keys) >= 3
    return together and schnorr.xonly(delegate_key) in closure.keys


def _either(fields: Fields, name: str, camel_case: str, default: object) -> object:
    return next((fields.values[each] for each in (name, camel_case) if fields.has(each)), default)
