"""arkd's checks of a transaction's asset packet, in its order and in its words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.errors import Code
from arknode.protocol import assets
from arknode.protocol.assets import AssetGroup, Assets, Packet
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import is_op_return, is_subdust
from arknode.protocol.tx import ANCHOR, Tx

Controls = Mapping[str, str]
"""For each asset ever issued, the id of its control asset, or "" if it has none."""


def check_assets(context: Context, tx: Tx, coins: Sequence[Outpoint], first: int = 0) -> Packet:
    """The packet of a transaction whose inputs, from index `first` on, stand for these coins."""
    vtxos, packet = context.records.vtxos, assets.packet_of(tx)
    known = {vin: vtxos[coin] for vin, coin in enumerate(coins, first) if coin in vtxos}
    held = {vin: vtxo.assets for vin, vtxo in known.items() if vtxo.assets}
    check_packet(tx, packet, held, context.records.assets)
    most = assets.most_per_coin(context.settings.max_tx_weight)
    for vout, given in assets.assets_by_output(packet, tx.txid).items():
        if len(given) > most:
            text = f"output {vout} has {len(given)} assets, exceeds max {most}"
            raise Code.VTXO_WITH_TOO_MANY_ASSETS(text, asset_count=len(given), max_assets=most)
    return packet


def record_assets(context: Context, tx: Tx) -> dict[int, dict[str, int]]:
    """Note the assets that an accepted transaction brings into being; give its outputs' shares."""
    table, packet = context.records.assets, assets.packet_of(tx)
    for index, group in enumerate(packet):
        if (name := group.asset_id or assets.asset_id(tx.txid, index)) not in table:
            control = group.control
            if isinstance(control, int):
                control = assets.asset_id(tx.txid, control)
            table.put(name, control or "")
    return assets.assets_by_output(packet, tx.txid)


def check_packet(tx: Tx, packet: Packet, held: Mapping[int, Assets], controls: Controls) -> None:
    if held and not packet:
        raise Code.ASSET_VALIDATION_FAILED(f"asset packet not found in tx {tx.txid}")
    if packet:
        data = assets.encode_packet(packet)  # Not there if its sender padded a number.
        if not any(is_op_return(each.script) and data in each.script for each in tx.outputs):
            text = f"asset packet not found in extension output for tx {tx.txid}"
            raise Code.ASSET_VALIDATION_FAILED(text)
    groups = {group.asset_id: group for group in packet if group.asset_id}
    for vin, carried in held.items():
        for name, amount in carried.items():
            _check_listed(vin, name, amount, groups.get(name))
    for index, group in enumerate(packet):
        name = group.asset_id or assets.asset_id(tx.txid, index)
        if group.asset_id is None:
            _check_issuance(packet, group.control, controls)
        elif sum(out.amount for out in group.outputs) > sum(each.amount for each in group.inputs):
            _check_reissuance(name, groups, controls)
        _check_outputs(tx, name, group)
        _check_inputs(tx, name, group, held)


def _check_listed(vin: int, name: str, amount: int, group: AssetGroup | None) -> None:
    owns = f"input {vin} owns asset {name} but"
    if group is None:
        raise Code.ASSET_NOT_FOUND(f"{owns} it's not present in the packet", asset_id=name)
    listed = next((each.amount for each in group.inputs if each.vin == vin), None)
    if listed != amount:
        problem = f"amount mismatch: {listed} != {amount}"
        if listed is None:
            problem = "it's not present in the asset group inputs"
        raise Code.ASSET_INPUT_INVALID(f"{owns} {problem}", asset_id=name, input_index=0)


def _check_issuance(packet: Packet, control: str | int | None, controls: Controls) -> None:
    if isinstance(control, str) and control not in controls:
        text = f"control asset {control} does not exist"
        raise Code.ASSET_VALIDATION_FAILED(text, asset_id=control)
    if isinstance(control, int) and packet[control].asset_id is not None:
        text = f"control asset referenced by group index {control} is not an issuance"
        raise Code.ASSET_VALIDATION_FAILED(text)


def _check_reissuance(name: str, groups: Mapping[str, AssetGroup], controls: Controls) -> None:
    if (control := controls.get(name)) is None:
        raise Code.ASSET_VALIDATION_FAILED("no control asset found", asset_id=name)
    if not control:
        text = f"asset {name} does not have a control asset"
        raise Code.CONTROL_ASSET_INVALID(text, asset_id=name)
    if control not in groups:
        text = f"control asset {control} not found in the packet"
        raise Code.ASSET_NOT_FOUND(text, asset_id=control)


def _check_outputs(tx: Tx, name: str, group: AssetGroup) -> None:
    for vout in (each.vout for each in group.outputs):
        if vout >= len(tx.outputs):
            problem = f"out of range ({len(tx.outputs)} outputs)"
        elif (script := tx.outputs[vout].script) == ANCHOR.script:
            problem = "is an anchor output"
        elif is_op_return(script) and not is_subdust(script):
            problem = "is OP_RETURN"
        else:
            continue
        text = f"asset output vout {vout} {problem}"
        raise Code.ASSET_OUTPUT_INVALID(text, asset_id=name, output_index=vout)


def _check_inputs(tx: Tx, name: str, group: AssetGroup, held: Mapping[int, Assets]) -> None:
    """Amounts are not compared again: `_check_listed` has seen each that a coin really holds."""
    for index, entry in enumerate(group.inputs):
        vin, refers = entry.vin, f"asset input {index} references input"
        if entry.intent_txid:
            text = "unexpected asset input type: intent"
        elif vin >= len(tx.inputs):
            text = f"asset input index out of range: {vin} ({len(tx.inputs)} inputs)"
        elif vin not in held:
            text = f"{refers} {vin} which does not contain any assets"
        elif name not in held[vin]:
            text = f"{refers} with asset {name} but asset not found in tx input {vin}"
        else:
            continue
        raise Code.ASSET_INPUT_INVALID(text, asset_id=name, input_index=vin)
