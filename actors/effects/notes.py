"""Intents whose inputs are notes: the proof is the secret itself, and no key signs it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from arknode.actors.scripts import Held
from arknode.messages.codec import encode
from arknode.messages.runtime import Problem
from arknode.messages.signing import Trade
from arknode.protocol.intent import assemble_proof
from arknode.protocol.psbt import Psbt
from arknode.protocol.statement import Statement
from arknode.protocol.tx import TxOut
from arknode.storage.notes import stored_note
from arknode.storage.txn import View

_ENCODED = re.compile(r"[\w+/=-]{32,}")


def proof_of(view: View, message: str, notes: Sequence[Held], outputs: Sequence[TxOut]) -> Psbt:
    inputs = [stored_note(view, note.outpoint).proof_input() for note in notes]
    return assemble_proof(message, inputs, outputs)


def statement_of(trade: Trade) -> Statement:
    """Shows a signer the trade before the operator hears of it, as a signed proof would have.

    Otherwise its first word could be a refusal to cosign, which fails the batch for everybody.
    """
    return Statement("note", encode(trade))


def without_proof(problem: Problem) -> Problem:
    """A server's error may quote the request."""
    return replace(problem, message=_ENCODED.sub("(withheld)", problem.message))
