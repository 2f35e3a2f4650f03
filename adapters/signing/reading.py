"""Where each sat of a request goes, from its transactions, our own keys and the pinned terms.

A taproot signature covers every output, and the amount and script of every input, so one that
was got by misstating any of them is void. Every input is counted as the wallet's own: that can
only overstate the outlay, and no output can be shown as the change of two requests.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from arknode.actors.scripts import lock_for
from arknode.adapters.signing.assets import asset_doubt
from arknode.adapters.signing.outlay import Limits, Outlay, Paid, What
from arknode.messages.coins import Identity, KeyRef, Lock, Purpose
from arknode.messages.errors import SignerRefused
from arknode.messages.operator import Terms
from arknode.messages.signing import Trade
from arknode.protocol.address import ArkAddress, onchain_address
from arknode.protocol.assets import is_extension
from arknode.protocol.branch import check_offchain_shape
from arknode.protocol.closure import Closure
from arknode.protocol.errors import ProtocolError
from arknode.protocol.intent import IntentKind, IntentMessage, proof_outputs, to_spend
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.script import is_op_return, is_p2tr, is_subdust, owner_script
from arknode.protocol.spend import Spend, check_distinct
from arknode.protocol.tx import ANCHOR, TxOut, total


@dataclass(frozen=True, slots=True)
class Reading:
    terms: Terms
    limits: Limits
    now: float
    xpub: Callable[[int], str]
    claimed: Sequence[Lock]
    """The node's word on which outputs are ours. It only says where to look."""

    def transfer(self, ark_tx: Psbt) -> Outlay:
        """Its signatures spend only checkpoints, each of which is checked in its turn."""
        for index in range(len(ark_tx.inputs)):
            spend = Spend.from_psbt(ark_tx, index)
            if spend.tree.scripts != (self.terms.checkpoint_script, spend.leaf_script):
                raise SignerRefused(f"input {index} is no checkpoint under the pinned terms")
        check_offchain_shape(ark_tx.tx, total(ark_tx.spent))
        coins = coins_of(ark_tx)
        return self._outlay(What.TRANSFER, {name_of(coins)}, coins, ark_tx.tx.outputs[:-1], ())

    def trade(self, trade: Trade) -> Outlay:
        """Each coin is forfeited by itself, so only trades of the very same coins are rivals."""
        rivals = {name_of(trade.coins)}
        return self._outlay(What.TRADE, rivals, trade.coins, trade.offchain, trade.onchain)

    def onchain(self, psbt: Psbt, signed: Iterable[int]) -> Outlay:
        """By a key or an exit leaf, so that no signature can serve as a forfeit or an intent."""
        doubt = ""
        for index in signed:
            if not psbt.spent_output(index).amount:
                raise SignerRefused(f"input {index} is worth nothing, as only a proof's is")
            if not psbt.inputs[index].leaves:
                continue
            try:
                is_exit = Closure.decode(psbt.inputs[index].leaf.script).is_exit
            except ProtocolError:
                doubt = "it spends by a script that the signer does not know"
                continue
            if not is_exit:
                message = f"input {index} would be given to the operator with no replacement"
                raise SignerRefused(message)
        coins = coins_of(psbt)
        outputs = [output for output in psbt.tx.outputs if output != ANCHOR]
        outlay = self._outlay(What.ONCHAIN, {at for at, _ in coins}, coins, (), outputs)
        return replace(outlay, doubt=doubt or outlay.doubt)

    def _outlay(
        self,
        what: What,
        rivals: Iterable[str],
        coins: Sequence[tuple[Outpoint, int]],
        offchain: Sequence[TxOut],
        onchain: Sequence[TxOut],
    ) -> Outlay:
        check_distinct([at for at, _ in coins])
        held, outputs = [amount for _, amount in coins], (*offchain, *onchain)
        fee = sum(held) - total(outputs)
        if min(fee, *held, *(output.amount for output in outputs)) < 0:
            raise SignerRefused("its amounts do not add up")
        claimed = {lock.script: lock for lock in self.claimed}
        paid, kept, doubt = Counter[tuple[bytes, bool]](), [], ""
        stranger, holders = b"", dict[int, str | None]()
        for position, output in enumerate(outputs):
            is_onchain, script = position >= len(offchain), output.script
            if is_small := not is_onchain and output.amount and is_subdust(script):
                script = owner_script(script)
            lock = claimed.get(script)
            if lock and lock.delegate and lock.delegate.hex() not in self.limits.delegates:
                stranger, lock = lock.delegate[:32], None
            if lock and self._is_ours(lock, is_onchain):
                holder = "a coin below dust" if is_small else None
                kept.append(lock.key)
                fee += output.amount if is_small else 0  # No exit can reach it.
            elif is_op_return(script) and not output.amount:
                doubt = doubt if is_extension(script) else "it pays others and carries data"
                continue
            else:
                holder = self._paid(script, is_onchain, output.amount).address
                paid[script, is_onchain] += output.amount
            if not is_onchain:
                holders[position] = holder
        payments = tuple(sorted(self._paid(*to, amount) for to, amount in paid.items()))
        if stranger:
            doubt = f"an output names {stranger.hex()}, which is not among the signer's delegates"
        doubt = "; ".join(filter(None, (doubt if paid else "", asset_doubt(outputs, holders))))
        return Outlay(what, frozenset(rivals), payments, fee, doubt, tuple(kept))

    def _is_ours(self, claim: Lock, is_onchain: bool) -> bool:
        key, limits, terms = claim.key, self.limits, self.terms
        if not (0 <= key.epoch <= limits.max_epoch and 0 <= key.index <= limits.max_key_index):
            return False
        if is_onchain == (claim.purpose is Purpose.VTXO):
            return False
        if claim.purpose is not Purpose.ONCHAIN:
            honoured = (old.key for old in terms.deprecated if not 0 < old.cutoff <= self.now)
            if claim.signer not in (terms.signer, *honoured):
                return False
            terms = replace(terms, signer=claim.signer)
        account = Identity(terms.network, (self.xpub(key.epoch),), 0, 0)
        key = KeyRef(0, key.branch, key.index)
        return lock_for(account, terms, claim.purpose, key, claim.delegate).script == claim.script

    def _paid(self, script: bytes, is_onchain: bool, amount: int) -> Paid:
        network, address = self.terms.network, f"script {script.hex()}"
        try:
            if is_onchain:
                address = onchain_address(script, network)
            elif is_p2tr(script):
                address = ArkAddress.of(network, self.terms.signer, script[2:]).encode()
        except ProtocolError:
            pass
        return Paid(address, amount, place(script, is_onchain))


def intent_of(proof: Psbt, text: str, cosigner: Callable[[], bytes]) -> Trade | None:
    """The trade that a proof registers; None for one that only asks or withdraws."""
    message = IntentMessage.decode(text)
    if message.encode() != text:  # Another parser could read another message.
        raise SignerRefused("the proof's message is not in its one spelling")
    if len(proof.inputs) < 2 or (
        proof.tx.inputs[0].outpoint != to_spend(text, proof.spent[1].script).outpoint(0)
    ):
        raise SignerRefused("it claims to be a proof, but could be mined")
    outputs, indexes = proof_outputs(proof), set(message.onchain_output_indexes or ())
    if message.kind is not IntentKind.REGISTER:
        if outputs:
            raise SignerRefused(f"a proof of the kind {message.kind} has no outputs")
        return None
    offchain = tuple(output for at, output in enumerate(outputs) if at not in indexes)
    if offchain and message.cosigners != (cosigner(),):
        raise SignerRefused("the intent's tree would be cosigned by a key that is not the signer's")
    onchain = tuple(output for at, output in enumerate(outputs) if at in indexes)
    return Trade(coins_of(proof)[1:], offchain, onchain)


def place(script: bytes, is_onchain: bool) -> str:
    return f"{'onchain' if is_onchain else 'ark'} {script.hex()}"


def coins_of(psbt: Psbt) -> tuple[tuple[Outpoint, int], ...]:
    pairs = zip(psbt.tx.inputs, psbt.spent, strict=True)
    return tuple((txin.outpoint, spent.amount) for txin, spent in pairs)


def name_of(coins: Iterable[tuple[Outpoint, int]]) -> str:
    listed = " ".join(sorted(f"{at}={amount}" for at, amount in coins))
    return hashlib.sha256(listed.encode()).hexdigest()
