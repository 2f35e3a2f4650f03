"""Whether an intent may join the queue, and what it must pay."""

from __future__ import annotations

from datetime import UTC, datetime

from arknode.devnet.operator.assets import check_assets
from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code, refusing
from arknode.devnet.operator.limits import check_amount, check_weight
from arknode.devnet.operator.proofs import Proof
from arknode.devnet.operator.records import Deposit, Intent, Vtxo
from arknode.protocol import schnorr
from arknode.protocol.address import onchain_address
from arknode.protocol.assets import is_extension, leaf_output, packet_of
from arknode.protocol.fees import FeeInput, FeeOutput
from arknode.protocol.intent import proof_fee, proof_outputs
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import is_p2tr
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import collaborative_closure, exit_delay

UNROLLED_MARGIN = 300  # Seconds of its exit delay that an unrolled VTXO needs to rejoin.


def admit(context: Context, proof: Proof) -> Intent:
    """The intent that a valid registration describes."""
    known = context.records.vtxos
    for outpoint in proof.outpoints:
        _check_available(context, proof, outpoint)
    proof.verify(context)
    check_weight(proof.psbt, context.settings.max_tx_weight, "proof")
    deposits = []
    for index, outpoint in enumerate(proof.outpoints, 1):
        context.check_not_banned(proof.psbt.spent_output(index).script)
        vtxo = known.get(outpoint)
        if vtxo is None or vtxo.unrolled:
            with refusing(Code.INVALID_PSBT_INPUT, "failed to validate boarding input"):
                spend = Spend.from_psbt(proof.psbt, index)
                deposits.append(_deposit(context, spend, unrolled=vtxo is not None))
        else:
            _check_vtxo(context, proof, index, vtxo)
    _check_outputs(context, proof)
    extension = _leaf_extension(context, proof)
    with refusing(Code.INVALID_INTENT_PROOF, "failed to compute intent fees"):
        fee = proof_fee(proof.psbt)
    if fee < (least := price(context, proof, estimate=False)):
        text = f"got {fee} min expected {least}"
        raise Code.INTENT_INSUFFICIENT_FEE(text, min_fee=least, actual_fee=fee)
    onchain, outputs = proof.message.onchain_output_indexes or (), _receivers(proof).items()
    return Intent(
        id=context.new_id(),
        txid=proof.psbt.txid,
        proof=proof.psbt.to_base64(),
        message=proof.message.encode(),
        vtxos=tuple(outpoint for outpoint in proof.outpoints if outpoint in known),
        deposits=tuple(deposits),
        offchain_outputs=tuple(out for at, out in outputs if at not in onchain),
        onchain_outputs=tuple(out for at, out in outputs if at in onchain),
        cosigners=proof.message.cosigners or (),
        fee=fee,
        leaf_extension=extension,
    )


def price(context: Context, proof: Proof, *, estimate: bool) -> int:
    vtxos, deposits = [], []
    for outpoint, entry in zip(proof.outpoints, proof.psbt.inputs[1:], strict=True):
        vtxo = context.records.vtxos.get(outpoint)
        if vtxo is not None and not vtxo.unrolled:
            vtxos.append(_fee_input(vtxo))
        elif entry.witness_utxo is not None:
            deposits.append(entry.witness_utxo.amount)
    onchain = proof.message.onchain_output_indexes or ()
    # arkd's estimate prices the extension output too, although its registration does not.
    priced = enumerate(proof.psbt.tx.outputs) if estimate else _receivers(proof).items()
    outputs = [FeeOutput(out.amount, out.script, index in onchain) for index, out in priced]
    programs = context.settings.fees
    fee = programs.estimated_fee if estimate else programs.registration_fee
    with refusing(Code.INTERNAL_ERROR, "failed to get intent fees"):
        return fee(vtxos, deposits, outputs, now=int(context.now()))


def _fee_input(vtxo: Vtxo) -> FeeInput:
    times = (vtxo.expires_at, vtxo.created_at)
    if vtxo.is_note:
        return FeeInput(vtxo.amount, *times, "note")
    return FeeInput(vtxo.amount, *times, "recoverable" if vtxo.swept else "vtxo")


def _receivers(proof: Proof) -> dict[int, TxOut]:
    """The outputs that pay somebody, by index."""
    return {at: out for at, out in enumerate(proof.psbt.tx.outputs) if not is_extension(out.script)}


def _leaf_extension(context: Context, proof: Proof) -> TxOut | None:
    """Check the assets, and give the output that takes them into the intent's leaf."""
    tx = proof.psbt.tx
    found = [(at, out) for at, out in enumerate(tx.outputs) if is_extension(out.script)]
    if len(found) > 1:
        raise Code.INVALID_INTENT_PSBT("intent proof has several extension outputs")
    for index, output in found:
        if output.amount:
            text = f"extension output #{index} has non-zero value ({output.amount})"
            raise Code.INVALID_INTENT_PSBT(text)
        with refusing(Code.INVALID_INTENT_PROOF, "invalid extension output"):
            packet_of(tx)
    if any(group.asset_id is None for group in check_assets(context, tx, proof.outpoints, 1)):
        raise Code.INVALID_INTENT_PROOF("intent contains asset issuance")
    return leaf_output(found[0][1], tx.txid) if found else None


def _check_available(context: Context, proof: Proof, outpoint: Outpoint) -> None:
    vtxo = context.records.vtxos.get(outpoint)
    if vtxo is None:
        if proof.message.onchain_output_indexes:
            raise Code.INVALID_INTENT_PROOF("cannot include onchain inputs and outputs")
        if context.chain.coin(outpoint) is None:
            text = f"failed to validate boarding input: failed to get tx {outpoint.txid}"
            raise Code.INVALID_PSBT_INPUT(text)
    elif vtxo.spent:
        raise Code.VTXO_ALREADY_SPENT(f"input {outpoint} already spent", vtxo_outpoint=outpoint)
    elif context.holds.is_exclusive(outpoint):
        text = f"vtxo {outpoint} is currently being spent"
        raise Code.VTXO_ALREADY_SPENT(text, vtxo_outpoint=outpoint)


def _check_vtxo(context: Context, proof: Proof, index: int, vtxo: Vtxo) -> None:
    now, gap = context.now(), context.settings.max_expiry_gap
    if gap and not vtxo.swept and vtxo.expires_at > now + gap:
        limit = f"{_go_time(now + gap)} (minExpiryGap: {_go_duration(gap)})"
        text = f"vtxo {vtxo.outpoint} expires after {limit}"
        # arkd's `input_index` is here the coin's output index, not its place in the proof.
        raise Code.INVALID_PSBT_INPUT(text, txid=proof.psbt.txid, input_index=vtxo.outpoint.vout)
    if vtxo.is_recoverable(now):
        return  # It needs no forfeit, so arkd does not look at its script.
    with refusing(Code.INVALID_PSBT_INPUT):
        spend = Spend.from_psbt(proof.psbt, index)
    with refusing(Code.INVALID_VTXO_SCRIPT, "invalid vtxo script"):
        context.check_script(spend.tree, context.settings.exit_delay)
        _check_leaf_is_ripe(spend, now - vtxo.created_at)


def _go_time(moment: float) -> str:
    """As Go prints a time that came from its clock, with the reading of the monotonic one."""
    text = f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".")
    return f"{text} +0000 UTC m=+{moment:.9f}"


def _go_duration(seconds: int) -> str:
    hours, minutes = seconds // 3600, seconds // 60 % 60
    return f"{hours}h" * bool(hours) + f"{minutes}m" * bool(hours or minutes) + f"{seconds % 60}s"


def _deposit(context: Context, spend: Spend, *, unrolled: bool) -> Deposit:
    settings, coin = context.settings, context.chain.coin(spend.outpoint)
    if coin is None or coin.block is None:
        raise ValueError(f"tx {spend.outpoint.txid} not confirmed")
    context.check_script(spend.tree, settings.exit_delay if unrolled else settings.boarding_delay)
    age = context.now() - coin.block.time
    left = exit_delay(spend.tree).value - age  # arkd counts a block as a second.
    if left < 0:
        raise ValueError(f"tx {spend.outpoint.txid} expired")
    if unrolled and left < UNROLLED_MARGIN:
        raise ValueError("unrolled vtxo CSV expires too soon")
    _check_leaf_is_ripe(spend, max(age, 0))
    if 0 <= (most := settings.utxo_max_amount) < spend.amount:
        raise ValueError(f"boarding input amount is higher than max utxo amount:{most}")
    if spend.amount < (least := settings.utxo_min_amount):
        raise ValueError(f"boarding input amount is lower than min utxo amount:{least}")
    leaf = spend.tree.leaf(collaborative_closure(spend.tree).script)
    return Deposit(spend.outpoint, spend.output, leaf)


def _check_leaf_is_ripe(spend: Spend, age: float) -> None:
    """An exit leaf proves ownership only once it is as near as the soonest one was at first."""
    delay = spend.closure.delay
    if delay is not None and (wait := delay.value - exit_delay(spend.tree).value - age) > 0:
        raise ValueError(f"vtxo script can be used for intent registration in {wait:.0f} seconds")


def _check_outputs(context: Context, proof: Proof) -> None:
    terms, message = context.settings, proof.message
    if not proof_outputs(proof.psbt):
        raise Code.INVALID_INTENT_PROOF("proof does not contain outputs")
    for index, output in _receivers(proof).items():
        if index in (message.onchain_output_indexes or ()):
            check_amount(index, output.amount, terms.utxo_min_amount, terms.utxo_max_amount, "utxo")
            with refusing(Code.INVALID_PKSCRIPT, f"invalid script type for output {index}"):
                onchain_address(output.script, Network.REGTEST)
            continue
        check_amount(index, output.amount, terms.dust, terms.vtxo_max_amount, "vtxo")
        if not is_p2tr(output.script):
            raise Code.INVALID_PKSCRIPT(f"output {index} is offchain but not a taproot script")
        if not message.cosigners:
            raise Code.INVALID_INTENT_MESSAGE("CosignersPublicKeys is required in intent message")
    if not all(map(schnorr.is_public_key, message.cosigners or ())):
        raise Code.INVALID_INTENT_MESSAGE("invalid cosigner pubkeys")
