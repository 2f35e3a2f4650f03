"""What the chain sources share: Bitcoin Core's verdicts, and what a repeated broadcast means."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from arknode.actors.ports import ChainRejected
from arknode.adapters.fields import Value, one_line
from arknode.messages.chain import Sighting
from arknode.messages.errors import Unreachable
from arknode.protocol.errors import DecodeError
from arknode.protocol.tx import Tx

MIN_FEE_RATE = 1.0
MAX_FEE_RATE = 1_000_000


def unreachable(reason: str) -> Unreachable:
    return Unreachable(f"no usable answer from the chain source: {reason}", "chain_unreachable")


def rejected(reason: str) -> ChainRejected:
    return ChainRejected(f"the chain source refused the transaction: {one_line(reason)}")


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
