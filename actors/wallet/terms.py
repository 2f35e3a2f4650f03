"""Deciding whether to take up the terms that the operator announces."""

from __future__ import annotations

import hashlib

from arknode.actors.books import addresses
from arknode.actors.runtime.turn import Turn
from arknode.messages.coins import Purpose
from arknode.messages.operator import Terms
from arknode.messages.runtime import Problem
from arknode.storage.txn import Txn
from arknode.storage.wallet import FORMER_CHECKPOINTS, SIGNERS, TERMS

ANOTHER_OPERATOR = Problem(
    "wrong_operator",
    "the server at operator_url is another operator, and cannot serve this wallet's coins: put "
    "the old URL back in arknode.toml and restart. To use this one, make a wallet in a new "
    "directory; if the old one is gone, `arknode exit --all` saves the coins",
)


def is_another_operator(known: Terms, offered: Terms) -> bool:
    """One that only changes its signer keeps its own wallet, and with it the forfeit key."""
    return known.signer not in offered.signers and known.forfeit_key != offered.forfeit_key


def objection(known: Terms, offered: Terms) -> Problem | None:
    """The first key seen is pinned. Only its own retirement, or the user, can replace it."""
    if offered.network is not known.network:
        message = f"the operator now says {offered.network}, and this wallet is on {known.network}"
        remedy = "put the old operator_url back in arknode.toml and restart"
        return Problem("wrong_network", f"{message}: {remedy}")
    if is_another_operator(known, offered):
        return ANOTHER_OPERATOR
    if known.signer not in offered.signers:
        return Problem(
            "operator_key_changed",
            f"the operator's key changed to {offered.signer.hex()} without retiring the old one; "
            "if you know that to be genuine, confirm it with "
            f"`arknode trust {offered.signer.hex()}`",
        )
    return None


def store_terms(txn: Txn, terms: Terms) -> None:
    if (known := TERMS.get(txn, "")) and known.checkpoint_script != terms.checkpoint_script:
        script = known.checkpoint_script
        FORMER_CHECKPOINTS.put(txn, hashlib.sha256(script).hexdigest(), script.hex())
    TERMS.put(txn, "", terms)
    for key in terms.signers:
        SIGNERS.put(txn, key.hex())


def adopt(turn: Turn, terms: Terms) -> None:
    """Coins and addresses keep the terms that they were made under; new ones take these."""
    if terms != TERMS.need(turn.txn):
        store_terms(turn.txn, terms)
    for purpose in Purpose:
        addresses.give_out(turn, purpose)
