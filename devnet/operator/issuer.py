"""A stranger who pays coins and new assets to whoever it likes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from arknode.devnet.chain import BURIED
from arknode.devnet.operator.context import Context
from arknode.devnet.operator.payments import Payments
from arknode.devnet.operator.records import Vtxo
from arknode.devnet.operator.settlement import grant
from arknode.protocol import schnorr
from arknode.protocol.assets import AssetGroup, AssetOutput, packet_output
from arknode.protocol.delay import Delay
from arknode.protocol.offchain import build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import default_tree


class Stranger:
    """It holds one coin, granted for the purpose."""

    def __init__(self, context: Context, payments: Payments, sats: int) -> None:
        self._context, self._payments = context, payments
        self._secret = context.keys.new_secret()
        self._key = schnorr.public_key(self._secret)
        delay = Delay.from_api(context.settings.exit_delay)
        self._tree = default_tree(self._key, context.keys.signer, delay)
        (self._coin,) = grant(context, [TxOut(sats, self._tree.output_script)], 1, {})
        context.chain.mine(BURIED)

    def deepen(self) -> None:
        """Pay the coin to itself."""
        (self._coin,) = self.pay([self._coin.output])

    def pay(self, outputs: Sequence[TxOut]) -> list[Vtxo]:
        """Out of round. The outputs must take the whole coin."""
        context, coin = self._context, self._coin
        spend = Spend.collaborative(coin.outpoint, coin.amount, self._tree)
        transfer = build_transfer([spend], outputs, context.checkpoint_script)
        payment = self._payments.accept(self._signed(transfer.ark_tx), transfer.checkpoints)
        cosigned = map(context.records.psbt, payment.checkpoints.values())
        final = [self._signed(each).to_base64() for each in cosigned]
        return self._payments.finalize(payment.txid, final)

    def _signed(self, psbt: Psbt) -> Psbt:
        secret = self._secret
        return psbt.signed([self._key[1:]], lambda _, hash: schnorr.sign(secret, hash, bytes(32)))


def issue(
    context: Context,
    payments: Payments,
    output: TxOut,
    amounts: Sequence[int],
    metadata: Mapping[str, str],
) -> Vtxo:
    """Pay `output` with a new asset for each amount."""
    said = tuple((key.encode(), value.encode()) for key, value in metadata.items() if value)
    groups = [AssetGroup(None, (), (AssetOutput(0, each),), None, said) for each in amounts]
    packet = packet_output(groups)
    return Stranger(context, payments, output.amount).pay([output, packet])[0]
