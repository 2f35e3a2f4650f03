"""The relay rules that need only a transaction and the outputs it spends."""

from __future__ import annotations

import re

from arknode.devnet.chain.blocks import is_coinbase
from arknode.devnet.chain.errors import Rejected
from arknode.devnet.chain.ledger import TxRecord
from arknode.protocol.address import dust_limit, witness_program
from arknode.protocol.errors import ProtocolError
from arknode.protocol.onchain import MAX_STANDARD_VSIZE, fee_at
from arknode.protocol.script import OP_16, is_op_return, operations
from arknode.protocol.tx import ANCHOR, MAX_MONEY, Tx, total

# Sats a vbyte, for entry and for replacement. Core 30 asks a tenth of it and older nodes this
# much, so what passes here passes both.
MIN_RELAY_FEE_RATE = 1.0
_MAX_FEE_RATE = 10_000
_MAX_STACK_ITEM = 80
_ANNEX = b"\x50"

_KEY = "(21.{66}|41.{130})"
_FORMS = {  # Under Esplora's names.
    "v1_p2tr": re.compile("5120.{64}"),
    "v0_p2wsh": re.compile("0020.{64}"),
    "v0_p2wpkh": re.compile("0014.{40}"),
    "anchor": re.compile(ANCHOR.script.hex()),
    "op_return": re.compile("6a.*"),
    "p2pkh": re.compile("76a914.{40}88ac"),
    "p2sh": re.compile("a914.{40}87"),
    "p2pk": re.compile(f"{_KEY}ac"),
    "multisig": re.compile(f"5[1-3]{_KEY}{{1,3}}5[1-3]ae"),
}


def script_type(script: bytes) -> str:
    text = script.hex()
    return next((name for name, form in _FORMS.items() if form.fullmatch(text)), "unknown")


def relay_fee(vsize: int) -> int:
    return fee_at(MIN_RELAY_FEE_RATE, vsize)


def dust_outputs(tx: Tx) -> list[int]:
    return [vout for vout, out in enumerate(tx.outputs) if out.amount < dust_limit(out.script)]


def check_shape(tx: Tx) -> None:
    _require(bool(tx.inputs), "bad-txns-vin-empty")
    _require(bool(tx.outputs), "bad-txns-vout-empty")
    _require(total(tx.outputs) <= MAX_MONEY, "bad-txns-txouttotal-toolarge")
    _require(len({i.outpoint for i in tx.inputs}) == len(tx.inputs), "bad-txns-inputs-duplicate")
    _require(not is_coinbase(tx), "coinbase")
    _require(1 <= tx.version <= 3, "version")
    _require(tx.vsize <= MAX_STANDARD_VSIZE, "tx-size")
    for txin in tx.inputs:
        _require(len(txin.script_sig) <= 1650, "scriptsig-size")
        _require(_is_push_only(txin.script_sig), "scriptsig-not-pushonly")
    _require(all(_is_standard_output(out.script) for out in tx.outputs), "scriptpubkey")
    _require(len(dust_outputs(tx)) <= 1, "dust")
    _require(len(tx.serialize(witness=False)) >= 65, "tx-size-small")


def check_burn(tx: Tx, max_burn: int) -> None:
    """A guard of Core's RPC, not of its mempool. The limit is on each output, not on their sum."""
    burnt = (out.amount for out in tx.outputs if is_op_return(out.script))
    _require(max(burnt, default=0) <= max_burn, "max-burn")


def check_spends(record: TxRecord) -> None:
    for txin, spent in zip(record.tx.inputs, record.prevouts, strict=True):
        kind = script_type(spent.script)
        _require(kind != "unknown", "bad-txns-nonstandard-inputs")
        _require(_is_standard_witness(kind, txin.witness), "bad-witness-nonstandard")
    if record.fee and dust_outputs(record.tx):
        raise Rejected("dust", "tx with dust output must be 0-fee")
    _require(record.fee <= _MAX_FEE_RATE * record.vsize, "max-fee-exceeded")


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise Rejected(reason)


def _is_push_only(script: bytes) -> bool:
    try:
        return all(op.code <= OP_16 for op in operations(script))
    except ProtocolError:
        return False


def _is_standard_output(script: bytes) -> bool:
    if is_op_return(script):
        return _is_push_only(script[1:])
    return script_type(script) != "unknown" or witness_program(script) is not None


def _is_standard_witness(kind: str, witness: tuple[bytes, ...]) -> bool:
    if not witness or kind in ("v0_p2wpkh", "p2sh"):
        return True
    if kind == "v0_p2wsh":
        stack, fits = witness[:-1], len(witness) <= 101 and len(witness[-1]) <= 3600
    elif kind == "v1_p2tr":
        stack, fits = witness[:-2], len(witness) < 2 or not witness[-1].startswith(_ANNEX)
    else:
        return False
    return fits and all(len(item) <= _MAX_STACK_ITEM for item in stack)
