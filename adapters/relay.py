"""What the chain sources share: Bitcoin Core's verdicts, and what a repeated broadcast means."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arknode.actors.ports import ChainRejected, NoFeeEstimate
from arknode.adapters.fields import Value, one_line
from arknode.messages.chain import Sighting
from arknode.messages.errors import Unreachable
from arknode.protocol.amounts import SATS_PER_BTC
from arknode.protocol.errors import DecodeError
from arknode.protocol.script import is_op_return
from arknode.protocol.tx import Tx

MIN_FEE_RATE = 1.0
MAX_FEE_RATE = 1_000_000
NO_PACKAGES = "packages_unsupported"
KEPT_BLOCKS = 8
"""So that the scanner and the fraud watch fetch each once. A full one takes a few megabytes."""
BLOCK_SECONDS = 60
"""Extra time for a block, which may be 4 MB over a slow line."""


def unreachable(reason: str) -> Unreachable:
    return Unreachable(f"no usable answer from the chain source: {reason}", "chain_unreachable")


def rejected(reason: str) -> ChainRejected:
    return ChainRejected(f"the chain source refused the transaction: {one_line(reason)}")


def no_estimate(reason: str) -> NoFeeEstimate:
    return NoFeeEstimate(f"the chain source has no fee estimate: {reason}")


def max_burn(txs: Sequence[Tx]) -> str:
    """Core's `maxburnamount` for these, in BTC; empty if no OP_RETURN output has value.

    Other wallets put change that is below dust there, and such an ancestor is already signed.
    """
    burnt = (out.amount for tx in txs for out in tx.outputs if is_op_return(out.script))
    whole, part = divmod(max(burnt, default=0), SATS_PER_BTC)
    return f"{whole}.{part:08}" if whole or part else ""


def checked_tx(text: str, txid: str) -> Tx:
    tx = Tx.from_hex(text)
    if tx.txid != txid:
        raise DecodeError(f"it sent another transaction in place of {txid}")
    return tx


def check_package(result: Value) -> None:
    """Core reports a refused package as a successful call, with the reasons inside."""
    verdict = result["package_msg"].text()
    errors = (each["error"].or_("").text() for _, each in result["tx-results"].or_({}).pairs())
    if reasons := "; ".join(filter(None, errors)) or ("" if verdict == "success" else verdict):
        raise rejected(reasons)


def broadcast(
    txs: Sequence[Tx],
    submit: Callable[[Sequence[Tx]], None],
    sighting: Callable[[str], Sighting | None],
) -> None:
    """Submit, and take a refusal at its word only for transactions that are not known already.

    Core has several answers for a mined transaction, "missing inputs" among them, and a mined
    parent fails its whole package.
    """
    while txs:
        try:
            return submit(txs)
        except ChainRejected:
            unknown = [tx for tx in txs if sighting(tx.txid) is None]
            if len(unknown) == len(txs):
                raise
            txs = unknown
    return None
