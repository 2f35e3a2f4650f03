"""What a delegate asks of a request, so that it refuses at once whatever would fail later."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .assets import Assets, is_extension, packet_of
from .delay import Delay
from .delegation import Request, verify_partial_forfeit
from .errors import VerificationError
from .fees import FeeInput, FeeOutput, FeePrograms
from .intent import IntentKind, proof_fee, verify_proof
from .outpoint import Outpoint
from .script import is_p2tr
from .spend import Spend
from .tx import TxOut, total
from .vtxo_script import check_accepted


@dataclass(frozen=True, slots=True)
class Coin:
    """The indexer's word on a coin."""

    output: TxOut
    expires_at: int
    created_at: int = 0
    swept: bool = False
    spent: bool = False
    unrolled: bool = False
    assets: Assets = field(default_factory=dict)

    def is_live(self, now: float) -> bool:
        """Whether renewing it takes a forfeit."""
        return not self.swept and now < self.expires_at


@dataclass(frozen=True, slots=True)
class Conditions:
    """The delegate's terms, then the operator's."""

    delegate_key: bytes
    fee: int
    fee_script: bytes
    signers: tuple[bytes, ...]
    forfeit_script: bytes
    dust: int
    fees: FeePrograms = field(default_factory=FeePrograms)
    exit_delay: Delay | None = None
    min_vtxo: int = 0
    max_vtxo: int | None = None


def check_request(
    request: Request, coins: Mapping[Outpoint, Coin], conditions: Conditions, now: float
) -> None:
    """Raise a `ProtocolError` whose code names the fault. The cheap checks come first.

    It also holds just before registering: a coin that has expired by `now` needs no forfeit.
    """
    held = [_coin(outpoint, coins) for outpoint in request.outpoints]
    _check_message(request, held, conditions, now)
    _check_outputs(request, conditions)
    _check_assets(request, held)
    for index, (outpoint, coin) in enumerate(zip(request.outpoints, held, strict=True), 1):
        if request.proof.spent_output(index) != coin.output:
            message = f"the proof misstates the amount or script of {outpoint}"
            raise VerificationError(message, "proof_wrong_coin")
        if coin.is_live(now):
            spend = Spend.from_psbt(request.proof, index)
            if spend.closure.is_exit:
                message = f"the proof spends {outpoint} by an exit leaf"
                raise VerificationError(message, "exit_leaf_offchain")
            if conditions.exit_delay is not None:
                check_accepted(spend.tree, conditions.signers, conditions.exit_delay)
    # An operator verifies against its own spelling of the message.
    verify_proof(request.proof, request.intent.encode(), conditions.signers)
    _check_forfeits(request, coins, conditions, now)
    at = max(request.intent.valid_at, int(now))
    least = operator_fee(conditions.fees, held, request.outputs, at)
    if (paid := proof_fee(request.proof)) < least:
        message = f"the request leaves the operator {paid} sats, and its fee will be {least}"
        raise VerificationError(message, "operator_fee_too_low")


def operator_fee(
    fees: FeePrograms, coins: Sequence[Coin], outputs: Sequence[TxOut], at: int
) -> int:
    """What an operator will ask at that time, for every input and every output but a packet."""
    inputs = [
        FeeInput(c.output.amount, c.expires_at, c.created_at, "recoverable" if c.swept else "vtxo")
        for c in coins
    ]
    paid = [FeeOutput(out.amount, out.script) for out in outputs if not is_extension(out.script)]
    return fees.registration_fee(inputs, (), paid, now=at)


def _coin(outpoint: Outpoint, coins: Mapping[Outpoint, Coin]) -> Coin:
    if (coin := coins.get(outpoint)) is None:
        raise VerificationError(f"the operator does not know the coin {outpoint}", "coin_unknown")
    if coin.spent:
        raise VerificationError(f"the coin {outpoint} is spent", "coin_spent")
    if coin.unrolled:
        raise VerificationError(f"the coin {outpoint} is on chain", "coin_unrolled")
    return coin


def _check_message(
    request: Request, coins: Sequence[Coin], conditions: Conditions, now: float
) -> None:
    intent = request.intent
    if intent.kind is not IntentKind.REGISTER or intent.onchain_output_indexes:
        message = "only an intent to register, with no output on chain, can be delegated"
        raise VerificationError(message, "not_a_renewal")
    if intent.cosigners != (conditions.delegate_key,):
        message = f"the intent's only cosigner must be {conditions.delegate_key.hex()}"
        raise VerificationError(message, "wrong_cosigner")
    if not intent.valid_at:
        raise VerificationError("the intent has no time to renew, `valid_at`", "no_valid_at")
    if any(coin.is_live(now) and intent.valid_at > coin.expires_at for coin in coins):
        message = "the intent's `valid_at` is after the expiry of one of its coins"
        raise VerificationError(message, "valid_after_expiry")
    if intent.expire_at and intent.expire_at <= max(intent.valid_at, now):
        raise VerificationError("the intent expires before it can be used", "intent_expired")


def _check_outputs(request: Request, conditions: Conditions) -> None:
    paid = [out for out in request.outputs if not is_extension(out.script)]
    data = [out.amount for out in request.outputs if is_extension(out.script)]
    if not paid or data not in ([], [0]) or not all(is_p2tr(out.script) for out in paid):
        message = "the outputs must be taproot coins, with at most one packet of no value"
        raise VerificationError(message, "bad_output")
    least, most = max(conditions.dust, conditions.min_vtxo), conditions.max_vtxo
    for amount in (out.amount for out in paid):
        if amount < least or (most is not None and amount > most):
            raise VerificationError(f"the operator makes no coin of {amount} sats", "bad_output")
    if (fee := total([o for o in paid if o.script == conditions.fee_script])) < conditions.fee:
        message = f"the request pays the delegate {fee} sats, and its fee is {conditions.fee}"
        raise VerificationError(message, "delegate_fee_too_low")


def _check_assets(request: Request, coins: Sequence[Coin]) -> None:
    tx = request.proof.tx
    packet = packet_of(tx)
    held = {(vin, *each) for vin, coin in enumerate(coins, 1) for each in coin.assets.items()}
    listed = {(i.vin, group.asset_id, i.amount) for group in packet for i in group.inputs}
    takers = {vout for vout, out in enumerate(tx.outputs) if is_p2tr(out.script)}
    if listed != held or not all(
        group.asset_id is not None
        and sum(o.amount for o in group.outputs) <= sum(i.amount for i in group.inputs)
        and all(o.vout in takers for o in group.outputs)
        for group in packet
    ):
        message = "the intent's packet does not account for the assets of its coins"
        raise VerificationError(message, "assets_unaccounted")


def _check_forfeits(
    request: Request, coins: Mapping[Outpoint, Coin], conditions: Conditions, now: float
) -> None:
    given = {forfeit.tx.inputs[0].outpoint: forfeit for forfeit in request.forfeits}
    if len(given) != len(request.forfeits) or not given.keys() <= set(request.outpoints):
        message = "a forfeit is repeated, or is of a coin that the intent does not spend"
        raise VerificationError(message, "forfeit_unexpected")
    for outpoint in request.outpoints:
        if not coins[outpoint].is_live(now):
            continue
        if outpoint not in given:
            raise VerificationError(f"the forfeit of {outpoint} is missing", "forfeit_missing")
        verify_partial_forfeit(
            given[outpoint],
            outpoint,
            coins[outpoint].output,
            conditions.delegate_key,
            conditions.signers,
            conditions.forfeit_script,
            conditions.dust,
        )
