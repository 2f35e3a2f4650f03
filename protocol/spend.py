"""A coin with the leaf by which it is spent: the input of every Ark transaction."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .closure import Closure
from .condition import check_condition
from .errors import ProtocolError, ScriptError, SignatureError
from .outpoint import Outpoint
from .psbt import Psbt, PsbtInput
from .taproot import UNSPENDABLE_KEY, TapTree
from .tx import LOCKTIME_THRESHOLD, TxIn, TxOut
from .vtxo_script import collaborative_closure


@dataclass(frozen=True, slots=True)
class Spend:
    outpoint: Outpoint
    amount: int
    tree: TapTree
    leaf_script: bytes
    condition: tuple[bytes, ...] | None = None
    """The witness items that meet the leaf's condition, if it has one."""

    @classmethod
    def collaborative(cls, outpoint: Outpoint, amount: int, tree: TapTree) -> "Spend":
        """Spend by the first leaf that the operator cosigns."""
        return cls(outpoint, amount, tree, collaborative_closure(tree).script)

    @classmethod
    def from_psbt(cls, psbt: Psbt, index: int) -> "Spend":
        """Read an input, checking that its `taptree` field is the output that it spends."""
        entry, spent = psbt.inputs[index], psbt.spent_output(index)
        if entry.taptree is None:
            raise ScriptError(f"input {index} does not reveal its tap tree", "missing_taptree")
        if entry.taptree.output_script != spent.script:
            message = f"the tap tree of input {index} is not that of the coin it spends"
            raise ScriptError(message, "wrong_taptree")
        leaf = entry.taptree.leaf(entry.leaf.script)
        outpoint = psbt.tx.inputs[index].outpoint
        return cls(outpoint, spent.amount, entry.taptree, leaf.script, entry.condition)

    @property
    def closure(self) -> Closure:
        return Closure.decode(self.leaf_script)

    @property
    def output(self) -> TxOut:
        return TxOut(self.amount, self.tree.output_script)

    @property
    def txin(self) -> TxIn:
        return TxIn(self.outpoint, self.closure.sequence)

    def psbt_input(self, sighash_type: int | None = None) -> PsbtInput:
        return PsbtInput(
            self.output,
            (self.tree.leaf(self.leaf_script),),
            sighash_type=sighash_type,
            taptree=self.tree,
            condition=self.condition,
        )


def check_distinct(outpoints: Sequence[Outpoint]) -> None:
    if not outpoints:
        raise ProtocolError("there is no coin to spend", "no_inputs")
    if len(set(outpoints)) != len(outpoints):
        raise ProtocolError("the same coin is spent twice", "duplicate_input")


def collaborative_locktime(closures: Sequence[Closure]) -> int:
    """The locktime of a transaction that spends these leaves together with the operator."""
    if any(closure.is_exit for closure in closures):
        raise ScriptError("an exit leaf can be spent only on chain", "exit_leaf_offchain")
    locktimes = [closure.locktime for closure in closures if closure.locktime]
    if len({locktime >= LOCKTIME_THRESHOLD for locktime in locktimes}) > 1:
        raise ScriptError("the inputs mix locktimes in blocks and in seconds", "mixed_locktimes")
    return max(locktimes, default=0)


def verify_leaf_spend(
    psbt: Psbt, index: int, skip: Collection[bytes] = (), *, any_sighash: bool = False
) -> Closure:
    """Check an input's closure, control block, condition and signatures; not its timelock."""
    entry = psbt.inputs[index]
    closure = Closure.decode(entry.leaf.script)
    if entry.leaf.internal_key != UNSPENDABLE_KEY:
        message = f"input {index} of {psbt.txid} could also be spent by a key, past all its leaves"
        raise SignatureError(message, "bad_control_block")
    if closure.condition is not None:
        check_condition(closure.condition, entry.condition or ())
    elif entry.condition:
        raise ScriptError("a leaf with no condition has a witness for one", "condition_not_met")
    psbt.verify_input(index, skip, any_sighash=any_sighash)
    return closure
