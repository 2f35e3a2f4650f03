"""Targets for Bitcoin's and Ark's own formats. What parses must also be safe to use."""

import json
from contextlib import suppress
from functools import partial

from arknode.protocol import assets
from arknode.protocol.channel import ChannelPolicy
from arknode.protocol.closure import Closure
from arknode.protocol.condition import check_condition
from arknode.protocol.encoding import compact_size, sized
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeeInput, FeePrograms
from arknode.protocol.intent import build_proof, proof_fee, verify_proof
from arknode.protocol.intent_message import IntentKind, IntentMessage
from arknode.protocol.psbt import Psbt
from arknode.protocol.taproot import TapTree
from arknode.protocol.tx import Tx, TxIn, TxOut
from arknode.protocol.vtxo_script import check_accepted
from tests.fuzz import mutation
from tests.fuzz.harness import Sample, Target
from tests.fuzz.mutation import PSBT_MAGIC, edit_bytes, edit_json, edit_text, or_else, to_json
from tests.protocol import batches
from tests.protocol.spending import EXIT_DELAY, HUB, OPERATOR, OWNER, PAYEE, outpoint

PREIMAGE_TEST = b"\xa9\x14" + bytes(20) + b"\x87"
CLOSURES = (
    Closure((OWNER, OPERATOR)),
    Closure((OWNER,), EXIT_DELAY),
    Closure((OWNER, HUB, OPERATOR), checksigadd=True),
    Closure((OWNER, OPERATOR), locktime=800_000),
    Closure((HUB, OPERATOR), condition=PREIMAGE_TEST),
    Closure((HUB,), EXIT_DELAY, condition=PREIMAGE_TEST),
)
REGISTER = IntentMessage(IntentKind.REGISTER, 2_000, 1_000, (0,), (batches.OURS,)).encode()
BARE = Tx(2, (TxIn(outpoint(0), script_sig=b"\x51"),), (TxOut(1_000, PAYEE),), 5)
HUGE_COUNTS = (b"\xfe\xff\xff\xff\x7f", b"\xff" * 9)
MANY = 20_000
FEE_WORDS = (
    *("amount", "expiry", "inputType", "now()", "1.0", "0.0", "1e308", "0", "1u", "null", "'a'"),
    *("9223372036854775807", "-9223372036854775808", "b'a'", "[1]", "{1: 2}", "true", "'\u00e9'"),
    *("duration('1h')", "timestamp('9999-12-31T23:59:59Z')", "duration('2562047h')"),
)
FEE_FORMS = (
    *(f"(@ {sign} @)" for sign in ("+", "-", "*", "/", "%", "<", "==", "&&", "in")),
    *(f"{name}(@)" for name in ("int", "uint", "double", "string", "bytes", "size", "has", "max")),
    *(f"@.{name}(@)" for name in ("contains", "startsWith", "matches", "getHours", "substring")),
    *("-@", "!@", "@[@]", "@.a", "(@ ? @ : @)", "{@: @}", "A{a: @}", "timestamp(@)", "duration(@)"),
)


def transaction(data):
    tx = Tx.parse(data)
    assert Tx.parse(tx.serialize()) == tx and tx.vsize <= len(data)


def psbt(data):
    found = Psbt.parse(data)
    assert Psbt.parse(found.serialize()) == found
    uses = [partial(found.verify_input, index) for index in range(len(found.inputs))[:2]]
    uses += [partial(verify_proof, found, REGISTER), partial(proof_fee, found), found.finalize]
    for use in (*uses, partial(found.sign_requests, [OWNER])):
        with suppress(ProtocolError):
            use()


def closure(data):
    found = Closure.decode(data)
    assert found.script == data
    if found.condition:
        with suppress(ProtocolError):
            check_condition(found.condition, [b"secret"])


def tap_tree(data):
    tree = TapTree.decode(data)
    assert tree.leaf(tree.scripts[-1]).opens(tree.output_script)
    with suppress(ProtocolError):
        ChannelPolicy.from_tree(tree)
    check_accepted(tree, [OPERATOR], EXIT_DELAY)


def intent_message(text):
    message = IntentMessage.decode(text)
    assert IntentMessage.decode(message.encode()) == message


def fee_program(text):
    assert FeePrograms(text).registration_fee([FeeInput(50_000, 2_000, 500)], now=1_000) >= 0


def edit_fee_program(rng, text):
    def expression(depth):
        if not depth or not rng.randrange(4):
            return rng.choice(FEE_WORDS)
        first, *rest = rng.choice(FEE_FORMS).split("@")
        return first + "".join(expression(depth - 1) + part for part in rest)

    return f"double({expression(3)}) + {text}" if rng.randrange(2) else edit_text(rng, text)


def signed_psbts():
    transfer = batches.transfer([batches.coin(0), batches.coin(1)])
    proof = build_proof(REGISTER, [batches.coin()], [TxOut(1_000, PAYEE)])
    signed = map(batches.signed_by_all, (transfer.ark_tx, transfer.checkpoints[0], proof))
    return [*signed, batches.cosigned(batches.batch(2).nodes[0])]


def transactions():
    txs = [BARE, *(each.finalize() for each in signed_psbts()[:2])]
    as_hex = Sample(Tx.from_hex, BARE.hex(), mutation.edit_string)
    return [*(Sample(transaction, tx.serialize(), edit_bytes) for tx in txs), as_hex]


def transaction_floods():
    head, txin = b"\x02\x00\x00\x00", bytes(41)
    segwit = head + b"\x00\x01\x01" + txin + b"\x01" + bytes(9)
    starts = (head, head + b"\x01" + bytes(36), head + b"\x01" + txin, segwit, segwit + b"\x01")
    return [
        *(start + count + bytes(100) for start in starts for count in HUGE_COUNTS),
        head + compact_size(MANY) + txin * MANY + b"\x01" + bytes(13),
        segwit + compact_size(10 * MANY) + bytes(10 * MANY + 4),
    ]


def psbts():
    edit, signed = or_else(mutation.edit_psbt, edit_bytes), signed_psbts()
    as_text = Sample(Psbt.from_base64, signed[1].to_base64(), mutation.edit_string)
    return [*(Sample(psbt, each.serialize(), edit) for each in signed), as_text]


def psbt_floods():
    one = signed_psbts()[1]
    wide = batches.with_tx(one, inputs=tuple(TxIn(outpoint(n)) for n in range(1_000)))
    fields = b"".join(sized(b"\xfc" + n.to_bytes(3, "big")) + b"\x00" for n in range(MANY))
    return [*(PSBT_MAGIC + count for count in HUGE_COUNTS), PSBT_MAGIC + fields, wide.serialize()]


def closure_floods():
    keys = (b"\x20" + OWNER + b"\xad") * 290
    tail = CLOSURES[0].script
    return [
        b"\x4e\xff\xff\xff\xff",
        b"\x69" * 200_000,
        keys + tail,
        b"\x76" * 9_000 + b"\x69" + tail,
    ]


def tap_trees():
    trees = (TapTree(tuple(each.script for each in CLOSURES[:count])) for count in (2, 3, 6))
    return [Sample(tap_tree, tree.encode(), edit_bytes) for tree in trees]


def tap_tree_floods():
    leaves = [b"\x01\xc0" + sized(Closure((OWNER,), locktime=n + 1).script) for n in range(1_024)]
    return [b"".join(leaves), b"\x01\xc0\x00" * MANY, *(b"\x01\xc0" + n for n in HUGE_COUNTS)]


def intent_messages():
    texts = (REGISTER, IntentMessage(IntentKind.DELETE, 5).encode())
    return [Sample(intent_message, json.loads(text), edit_json, to_json) for text in texts]


def fee_programs():
    texts = ("amount * 0.01", "inputType == 'note' || expiry - now() < 60.0 ? 0.0 : 200.0")
    return [Sample(fee_program, text, edit_fee_program) for text in texts]


def fee_floods():
    chains = ("-", "!", "1+", "1?1:", "a.", "1<", "1||")
    nests = ("(", "[", "{1:", "f(", "-(", "(1?")
    return [
        *(unit * (1_020 // len(unit)) + "1.0" for unit in chains),
        *(unit * 40 + "1.0" + end * 40 for unit in nests for end in ("", ")", "]", "}")),
        "(" * 100_000,
        "\U0001f600" * 1_024,
        "'a'.matches('" + "(" * 30 + "a" + "*)" * 30 + "') ? 1.0 : 0.0",
    ]


def json_floods():
    units = ("[", '{"a":', "9", "[[]],", "\\")
    return [*(unit * (90_000 // len(unit)) for unit in units), "[" + "{}," * 30_000 + "1e999999]"]


def asset_packet(data):
    packet = assets.decode_packet(data)
    assert assets.decode_packet(assets.encode_packet(packet)) == packet
    assets.assets_by_output(packet, BARE.txid)


def extension(script):
    tx = Tx(3, BARE.inputs, (*BARE.outputs, TxOut(0, script)))
    if packet := assets.packet_of(tx):
        assert assets.output_assets(tx, 0) == assets.assets_by_output(packet, tx.txid).get(0, {})
        assert assets.is_extension(assets.leaf_output(tx.outputs[1], tx.txid).script)


def asset_packets():
    name, gift = assets.asset_id(BARE.txid, 1), (assets.AssetOutput(0, 2**64 - 1),)
    moved = assets.AssetGroup(name, (assets.AssetInput(1, 300), assets.AssetInput(2, 5)), gift)
    issued = [assets.AssetGroup(None, (), gift, by, ((b"ticker", b"T"),)) for by in (name, 0)]
    packets = ([moved], issued, assets.leaf_packet((moved,), BARE.txid))
    return [
        Sample(parse, data, edit_bytes)
        for packet in map(assets.encode_packet, packets)
        for parse, data in (
            (asset_packet, packet),
            (extension, assets.extension_output({7: b"other", 0: packet}).script),
        )
    ]


def asset_floods():
    outputs = b"".join(b"\x01" + vout.to_bytes(2, "little") + b"\x01" for vout in range(1_000))
    return [b"\xe8\x07" + (b"\x00\x00\xe8\x07" + outputs) * 20, b"\xff" * MANY, b"\x80" * MANY]


TARGETS = {
    "asset_packet": Target(asset_packets, ProtocolError, asset_floods),
    "transaction": Target(transactions, ProtocolError, transaction_floods),
    "psbt": Target(psbts, ProtocolError, psbt_floods),
    "closure": Target(
        lambda: [Sample(closure, each.script, edit_bytes) for each in CLOSURES],
        ProtocolError,
        closure_floods,
    ),
    "tap_tree": Target(tap_trees, ProtocolError, tap_tree_floods),
    "intent_message": Target(intent_messages, ProtocolError, json_floods),
    # The library's error quotes the program for each stray character. Our length limit bounds it.
    "fee_program": Target(fee_programs, ProtocolError, fee_floods, spare_bytes=28 << 20),
}
