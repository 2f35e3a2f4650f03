"""The checks for a request to a delegate: its intent, and the forfeits that fit any batch."""

from __future__ import annotations

from dataclasses import replace

from arknode.adapters.signing.outlay import Outlay, What
from arknode.adapters.signing.reading import Reading, intent_of
from arknode.messages.errors import SignerRefused
from arknode.protocol.delegation import build_partial_forfeit
from arknode.protocol.intent import IntentMessage, proof_message
from arknode.protocol.psbt import Psbt
from arknode.protocol.schnorr import xonly
from arknode.protocol.spend import Spend
from arknode.protocol.vtxo_script import closures, delegate_in


def read(psbt: Psbt, proof: Psbt, reading: Reading) -> Outlay:
    """`psbt` is the proof itself, or the forfeit of one of its coins."""
    text, limits = proof_message(proof), reading.limits
    cosigners = IntentMessage.decode(text).cosigners if text else None
    if not (text and cosigners):
        raise SignerRefused("the request to a delegate has no intent that it would cosign")
    if (delegate := xonly(cosigners[0])).hex() not in limits.delegates:
        remedy = f'add delegates = ["{delegate.hex()}"] to signer.toml'
        raise SignerRefused(f"that key is not among the signer's delegates: {remedy}")
    trade = intent_of(proof, text, lambda: cosigners[0])
    if trade is None or trade.onchain:
        raise SignerRefused("a delegate may only renew coins")
    spends = [Spend.from_psbt(proof, index) for index in range(1, len(proof.inputs))]
    for spend in spends:
        named = delegate_in(spend.tree) == delegate
        if not (named and closures(spend.tree)[2].keys[2] in reading.terms.signers):
            raise SignerRefused(f"{spend.outpoint} has no leaf for this delegate and operator")
    if psbt != proof:
        _check_forfeit(psbt, spends, delegate, reading)
    outlay = reading.trade(trade)
    if len(outlay.payments) > 1 or outlay.paid > limits.max_delegate_fee:
        cap = f"max_delegate_fee of {limits.max_delegate_fee}"
        raise SignerRefused(f"it pays {outlay.paid} sat to others, and not one fee within {cap}")
    # An intent is taken whole or not at all, so any two that share a coin are rivals.
    rivals = frozenset(spend.outpoint for spend in spends)
    fee = outlay.fee + outlay.paid
    return replace(outlay, what=What.DELEGATION, rivals=rivals, payments=(), fee=fee)


def _check_forfeit(psbt: Psbt, spends: list[Spend], delegate: bytes, reading: Reading) -> None:
    terms = reading.terms
    built = (build_partial_forfeit(s, delegate, terms.forfeit_script, terms.dust) for s in spends)
    if psbt not in built:
        message = "it is no forfeit of the intent's coins by the delegate's leaf"
        raise SignerRefused(f"{message}, under the terms that `arknode signer pin` took")
