"""The offboard extension's calls, and its JSON in both directions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.offboard.port import Offboards
from arknode.adapters.arkade.extensions import Extension
from arknode.adapters.arkade.session import Session
from arknode.adapters.fields import Value, load
from arknode.protocol.offboard import (
    MAX_INPUTS,
    PREFIX,
    Bracket,
    FeeSchedule,
    Offer,
    Order,
    Ownership,
)
from arknode.protocol.onchain import MAX_FEE_RATE, MAX_STANDARD_VSIZE
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx

_MAX_BRACKETS = 100
_MAX_TX_HEX = 2 * 4 * MAX_STANDARD_VSIZE


class Client:
    def __init__(self, session: Session) -> None:
        self._session = session

    def prepare(self, order: Order, proofs: Sequence[Ownership]) -> tuple[Tx, tuple[Outpoint, ...]]:
        return self._session.post(f"{PREFIX}/prepare", prepare_body(order, proofs), _prepared)

    def finish(self, txid: str, forfeits: Sequence[Psbt]) -> Tx:
        body = {"txid": txid, "signedForfeitTxs": [psbt.to_base64() for psbt in forfeits]}
        return self._session.post(f"{PREFIX}/finish", body, _finished)


def _offer(info: Value) -> Offer | None:
    """An advertisement that makes no sense counts as none, since rounds still work."""
    try:
        terms = load(info["serviceStatus"][PREFIX].text().encode())
        brackets = tuple(
            Bracket(each["blocks"].integer(), each["ppm"].integer())
            for each in terms["brackets"].items(_MAX_BRACKETS)
        )
        size = terms["fixedVbytes"].integer(0, MAX_STANDARD_VSIZE)
        schedule = FeeSchedule(terms["baseFee"].amount(), size, brackets)
        rate = float(terms["feeRate"].word())
    except ValueError:
        return None
    return Offer(schedule, rate) if 0 < rate <= MAX_FEE_RATE else None


def prepare_body(order: Order, proofs: Sequence[Ownership]) -> dict[str, object]:
    return {
        "inputs": list(order.inputs),
        "script": order.output.script.hex(),
        "amount": str(order.output.amount),
        "feeRate": repr(order.rate),
        "chargeOn": "inputs" if order.whole else "amount",
        "proofs": [
            {
                "tapTree": proof.tree.encode().hex(),
                "leaf": proof.leaf_script.hex(),
                "signatures": [signature.hex() for signature in proof.signatures],
            }
            for proof in proofs
        ],
    }


def _prepared(reply: Value) -> tuple[Tx, tuple[Outpoint, ...]]:
    connectors = tuple(Outpoint(each.word()) for each in reply["connectors"].items(MAX_INPUTS))
    return Tx.from_hex(reply["offboardTx"].word(_MAX_TX_HEX)), connectors


def _finished(reply: Value) -> Tx:
    return Tx.from_hex(reply["signedOffboardTx"].word(_MAX_TX_HEX))


EXTENSION = Extension(Offboards, Client, lambda terms, info: replace(terms, offboard=_offer(info)))
