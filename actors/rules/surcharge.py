"""Paying an operator more than was composed, out of the outputs that may shrink."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output
from arknode.protocol.address import dust_limit


def least_output(terms: Terms, script: bytes, onchain: bool) -> int:
    if onchain:
        return max(dust_limit(script), terms.dust, terms.min_utxo)
    return terms.least_vtxo


def surcharged(outputs: Sequence[Output], extra: int, terms: Terms) -> tuple[Output, ...]:
    """Change and whole coins pay it. A recipient who was promised an amount never does."""
    left, result = extra, []
    for output in outputs:
        spare = output.amount - least_output(terms, output.script, output.onchain)
        share = max(0, min(left, spare)) if output.replaces or not output.payment else 0
        result.append(replace(output, amount=output.amount - share))
        left -= share
    if left:
        message = f"the operator asks {extra} sat more than these coins can pay"
        raise Refused(message, Cause.AMOUNT_TOO_LOW)
    return tuple(result)
