"""The transactions of a unilateral exit that we build ourselves, and what they cost."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from .address import dust_limit
from .closure import Closure
from .delay import Delay
from .errors import ProtocolError, ScriptError
from .onchain import ANY_KEY_COIN, Coin, Draft, fee_at, fund, send_all
from .outpoint import Outpoint
from .taproot import TapTree
from .tx import ANCHOR, TRUC_VERSION, Tx, TxOut
from .vtxo_script import closures

MAX_CHILD_VSIZE = 1_000
# No deadline runs against a sweep, so a wild estimate must not eat the coin.
MAX_SWEEP_RATE = 100
# What a replacement pays for its own relay, on top of the fee it displaces.
INCREMENTAL_RATE = 1


@dataclass(frozen=True, slots=True)
class Paid:
    """All that matters of somebody else's transaction."""

    fee: int
    vsize: int


@dataclass(frozen=True, slots=True)
class ExitCost:
    """`publish_fee` comes from on-chain coins, and `sweep_fee` out of the exited `amount`."""

    amount: int
    transactions: int
    publish_fee: int
    sweep_fee: int
    fee_funds: int  # The one confirmed coin that would see every step through.
    dust: int

    @property
    def total(self) -> int:
        return self.publish_fee + self.sweep_fee

    @property
    def payout(self) -> int:
        return self.amount - self.sweep_fee

    def check(self) -> None:
        """Refuse an exit that would leave dust, or cost all that it recovers."""
        if self.payout < self.dust:
            message = f"{self.amount} sats less a sweep fee of {self.sweep_fee} would be dust"
            raise ProtocolError(message, "dust")
        if self.total >= self.amount:
            message = f"the exit would cost {self.total} sats to recover {self.amount}"
            raise ProtocolError(message, "uneconomic_exit")


def exit_coin(outpoint: Outpoint, amount: int, tree: TapTree, keys: Collection[bytes]) -> Coin:
    """An unrolled VTXO or a deposit, by the soonest exit leaf that these x-only keys can spend."""
    usable = [
        (leaf.delay, leaf.script)
        for leaf in closures(tree)
        if leaf.delay is not None and leaf.condition is None and set(leaf.keys) <= set(keys)
    ]
    if not usable:
        raise ScriptError(f"{outpoint} has no exit leaf that we can spend alone", "no_exit_leaf")
    delay, script = min(usable, key=lambda entry: entry[0].approx_seconds)
    return Coin.by_leaf(outpoint, TxOut(amount, tree.output_script), tree.leaf(script), delay)


def fee_child(
    parent: Tx,
    coins: Iterable[Coin],
    change_script: bytes,
    rate: float,
    replaces: Draft | Paid | None = None,
) -> Draft:
    """The child that brings a signed zero-fee `parent` and itself to `rate`.

    `coins` must be confirmed, as the parent is the one unconfirmed ancestor that TRUC allows.
    Those of the child it `replaces` may be among them.
    """
    parent_vsize = _final_vsize(parent)

    def fee_for(vsize: int) -> int:
        return max(fee_at(rate, parent_vsize + vsize), outbidding(replaces, vsize))

    child = fund(Draft((_anchor(parent),), (), None, TRUC_VERSION), coins, change_script, fee_for)
    if child.vsize > MAX_CHILD_VSIZE:
        raise ProtocolError(
            f"the fee of {child.fee} sats takes more coins than a child of {MAX_CHILD_VSIZE} vB "
            "can hold: add one larger on-chain coin",
            "too_large",
        )
    return child


def outbidding(old: Draft | Paid | None, vsize: int) -> int:
    """The least fee that replaces `old`: more in total, and in rate too if the size has grown."""
    if old is None:
        return 0
    return max(old.fee + INCREMENTAL_RATE * vsize, old.fee * vsize // old.vsize + 1)


def sweep(coins: Sequence[Coin], script: bytes, rate: float) -> Draft:
    """Spend unrolled VTXOs or expired deposits by their exit leaves, at a capped rate."""
    return send_all(coins, script, min(rate, MAX_SWEEP_RATE))


def publishing_fee(txs: Iterable[Tx], rate: float) -> int:
    """What it costs to give each a fee child of one coin."""
    fee_coin = ANY_KEY_COIN
    child = Draft((Coin(fee_coin.outpoint, ANCHOR), fee_coin), (fee_coin.output,)).vsize
    return sum(fee_at(rate, _final_vsize(tx) + child) for tx in txs)


def estimate_exit(path: Sequence[Tx], coin: Coin, script: bytes, rate: float) -> ExitCost:
    """The cost of publishing the still unconfirmed `path`, then sweeping `coin` to `script`."""
    steps = {tx.txid: tx for tx in path}.values()  # Branches of an ancestry share transactions.
    publish_fee = publishing_fee(steps, rate)
    return ExitCost(
        amount=coin.amount,
        transactions=len(steps),
        publish_fee=publish_fee,
        sweep_fee=fee_at(min(rate, MAX_SWEEP_RATE), Draft((coin,), (TxOut(0, script),)).vsize),
        fee_funds=publish_fee + dust_limit(ANY_KEY_COIN.output.script) if steps else 0,
        dust=dust_limit(script),
    )


def is_operator_sweep(spender: Tx, outpoint: Outpoint, lifetime: Delay | None) -> bool:
    """Whether a batch, tree or checkpoint output was spent by the leaf that opens at expiry."""
    witness = next((txin.witness for txin in spender.inputs if txin.outpoint == outpoint), ())
    try:
        leaf = Closure.decode(witness[-2]) if len(witness) == 3 else None
    except ProtocolError:
        return False
    return leaf is not None and leaf.is_exit and leaf.delay == lifetime


def anchor_of(tx: Tx) -> Outpoint:
    return tx.outpoint(tx.outputs.index(ANCHOR))


def _anchor(parent: Tx) -> Coin:
    if parent.version != TRUC_VERSION or ANCHOR not in parent.outputs:
        raise ProtocolError(f"{parent.txid} is not a version 3 parent with an anchor", "no_anchor")
    return Coin(anchor_of(parent), ANCHOR)


def _final_vsize(tx: Tx) -> int:
    if not all(txin.witness for txin in tx.inputs):
        raise ProtocolError(f"{tx.txid} is unsigned, so its size is unknown", "missing_signature")
    return tx.vsize
