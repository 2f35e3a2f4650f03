"""What every party to a batch decides alike: a round for itself, and a delegate for others."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence

from arknode.messages.operator import BatchStarted, Terms
from arknode.protocol.branch import verify_connectors
from arknode.protocol.delay import Delay
from arknode.protocol.errors import VerificationError
from arknode.protocol.forfeit import Connector
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx

LISTEN_SECONDS = 15


def listed(started: BatchStarted, intents: Iterable[str]) -> list[str]:
    """Those of the intent ids that the batch calls on."""
    hashes = set(started.intent_hashes)
    return [id for id in intents if hashlib.sha256(id.encode()).hexdigest() in hashes]


def check_lifetime(announced: int, floor: int) -> Delay:
    lifetime = Delay.from_api(announced)
    if lifetime.approx_seconds < floor:
        message = f"the batch would expire after {lifetime}, and we accept no less than {floor} s"
        raise VerificationError(message, "unsafe_expiry")
    return lifetime


def patience(terms: Terms, seconds: float) -> float:
    """A slow operator gets two of its sessions, but cannot name a time that outlasts our coins."""
    return max(seconds, min(2 * terms.longest_session, 10 * seconds))


def check_connectors(
    coins: Iterable[Outpoint], commitment: Tx, nodes: Sequence[tuple[Psbt, tuple[str, ...]]]
) -> dict[Outpoint, Connector]:
    """A coin that is given none needs no forfeit, which is only the operator's risk."""
    ours = {str(coin): coin for coin in coins}
    inner = {txin.outpoint.txid for node, _ in nodes for txin in node.tx.inputs}
    assigned = {
        ours[topic]: node.txid
        for node, topics in nodes
        if node.txid not in inner
        for topic in topics
        if topic in ours
    }
    return verify_connectors(commitment, [node for node, _ in nodes], assigned) if assigned else {}
