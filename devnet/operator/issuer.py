"""A stranger who issues assets, and pays them to whoever it likes."""

from __future__ import annotations

from collections.abc import Sequence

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


def issue(context: Context, payments: Payments, output: TxOut, amounts: Sequence[int]) -> Vtxo:
    """Pay `output` with a new asset for each amount, from a coin granted for the purpose."""
    packet = packet_output([AssetGroup(None, (), (AssetOutput(0, each),)) for each in amounts])
    secret = context.keys.new_secret()
    key, delay = schnorr.public_key(secret), Delay.from_api(context.settings.exit_delay)
    tree = default_tree(key, context.keys.signer, delay)

    def signed(psbt: Psbt) -> Psbt:
        return psbt.signed([key[1:]], lambda _, digest: schnorr.sign(secret, digest, bytes(32)))

    (coin,) = grant(context, [TxOut(output.amount, tree.output_script)], 1, {})
    context.chain.mine(BURIED)
    spend = Spend.collaborative(coin.outpoint, coin.amount, tree)
    transfer = build_transfer([spend], [output, packet], context.checkpoint_script)
    payment = payments.accept(signed(transfer.ark_tx), transfer.checkpoints)
    cosigned = map(context.records.psbt, payment.checkpoints.values())
    return payments.finalize(payment.txid, [signed(each).to_base64() for each in cosigned])[0]
