"""What a transaction does to assets. The signer has no price for one, so a person must approve.

It need not know the coins' assets: the operator refuses a packet that misstates or omits any.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from arknode.protocol.assets import AssetGroup, is_extension, only_packet
from arknode.protocol.errors import DecodeError
from arknode.protocol.tx import TxOut


def asset_doubt(outputs: Sequence[TxOut], holders: Mapping[int, str | None]) -> str:
    """Empty if every unit stays in the wallet. An approval is bound to this text.

    `holders` has, by index, the payee of each off-chain output; None where that is the wallet.
    """
    found = [index for index, output in enumerate(outputs) if is_extension(output.script)]
    if not found:
        return ""
    try:
        packet = only_packet(outputs[-1].script)
    except DecodeError:
        packet = ()
    # A batch leaf drops the on-chain outputs and puts the packet last, so its indexes would shift.
    if not packet or found != [len(holders)] or outputs[-1].amount:
        return "it carries data that may move assets, and that the signer cannot follow"
    losses = [loss for group in packet for loss in _losses(group, holders)]
    return f"it {', and '.join(losses)}" if losses else ""


def _losses(group: AssetGroup, holders: Mapping[int, str | None]) -> Iterator[str]:
    asset = f"asset {group.asset_id}" if group.asset_id else "a new asset"
    for output in group.outputs:
        if to := holders.get(output.vout, "no coin"):
            yield f"gives {output.amount} of {asset} to {to}"
    burnt = sum(each.amount for each in group.inputs) - sum(each.amount for each in group.outputs)
    if burnt:
        yield f"{'burns' if burnt > 0 else 'issues'} {abs(burnt)} of {asset}"
