"""Edits that keep most of a sample's structure, so that the result gets deep into its parser.

Each takes a random source and a value. Checksums and length prefixes are written afterwards.
"""

import base64
import json
import re

import msgpack

from arknode.protocol import embit_bridge
from arknode.protocol.encoding import Reader
from arknode.protocol.psbt_fields import read_map, write_map

PSBT_MAGIC = b"psbt\xff"
EDGES = [
    edge + step
    for edge in (0, 512, 2**8, 2**16, 2**31, 2**32, 21 * 10**14, 2**53, 2**63, 2**64 - 2)
    for step in (-1, 0, 1)
]
BYTE_TOKENS = [
    *(bytes([n]) for n in b"\x00\x01\x20\x21\x4c\x4d\x4e\x51\x60\x69\x75\x80\xac\xad\xb1\xb2\xba"),
    *(b"\xc0", b"\xfd\xff\xff", b"\xfe\xff\xff\xff\x7f", b"\xff" * 9, b"\xdd\xff\xff\xff\xff"),
    *(b"\xff\xfe", b"\xef\xbb\xbf", b"\r", b"\n", b"\r\n\r\n", b"\x91", b"data:", b"event:"),
]
TEXT_TOKENS = [
    *" \t\r\n\x00\x1b\"'\\,;|.:/?&=%#@[]{}()-+_019aAeE!",
    *"\u00a0\u00b2\u00df\u0130\u0301\u0663\u200b\u202e\u2028\u212a\ufdfa\ufeff\uff11\ud800\U0001f600",
    *("\u0301\u0316", "%ff", "%00", "&amp;", "req-", "amount=", "ark=", "bitcoin:", " BTC", "sats"),
    *("1e999", "nan", "inf", "0x", "a.", "\\u0000", "xn--", "[::", "true", "sep=;\n", "total"),
]


class Verbatim(str):
    """JSON that Python could not write from a value."""


JUNK = [None, True, False, "", "x", "-1", "0", 0.5, 1e308, [], {}, [None], [[]], {"": None}]
JSON_JUNK = [
    *JUNK,
    *map(Verbatim, ("NaN", "-Infinity", "1e999999999", "1e-999999999", "1e" + "9" * 30, "-0.0")),
    *map(Verbatim, ("9" * 4_000, "9" * 5_000, "0." + "1" * 5_000, "[" * 5_000 + "]" * 5_000)),
]
PACKED_JUNK = [*JUNK, b"", bytes(32), float("nan"), msgpack.ExtType(1, b""), msgpack.Timestamp(1)]


def _repeated(rng, unit):
    """Capped, as one edit may repeat what another has repeated."""
    return unit * min(
        rng.choice((1,) * 12 + (2, 3, 40, 300, 5_000)), 1 + 20_000 // (len(unit) or 1)
    )


def _spliced(rng, value, tokens):
    start = rng.randint(0, len(value))
    end = start + rng.choice((0, 1, 1, 2, 4, 32))
    token = rng.choice(tokens)
    match rng.randrange(8):
        case 0:
            return value[:start]
        case 1:
            return value[:start] + value[end:]
        case 2:
            return value[:end] + _repeated(rng, value[start:end]) + value[end:]
        case 3 | 4:
            return value[:start] + token + value[start + len(token) :]
    return value[:start] + _repeated(rng, token) + value[end:]


def edit_bytes(rng, data):
    return _spliced(rng, data, BYTE_TOKENS if rng.randrange(2) else [rng.randbytes(1)])


def edit_text(rng, text):
    """Whole words are swapped as well as characters."""
    words = re.findall(r"\w+|\W", text)
    if words and not rng.randrange(3):
        choices = (words, TEXT_TOKENS, [str(edge) for edge in EDGES])
        words[rng.randrange(len(words))] = _repeated(rng, rng.choice(rng.choice(choices)))
        return "".join(words)
    return _spliced(rng, text, TEXT_TOKENS)


def edit_bech32(rng, text):
    prefix, symbols, bech32m = embit_bridge.bech32_decode(text)
    symbols = [byte % 32 for byte in edit_bytes(rng, bytes(symbols))[:200]]
    return embit_bridge.bech32_encode(prefix, symbols, bech32m=bech32m ^ (not rng.randrange(8)))


def edit_base58(rng, text):
    return embit_bridge.base58_encode(edit_bytes(rng, embit_bridge.base58_decode(text))[:100])


def edit_psbt(rng, data):
    """One key or value changes, or moves to another map, and the framing stays sound."""
    reader, maps = Reader(data[len(PSBT_MAGIC) :], "sample"), []
    while reader.remaining:
        maps.append([list(pair) for pair in read_map(reader).items()])
    pairs = [pair for each in maps for pair in each]
    if not pairs:
        return data
    pair, how = rng.choice(pairs), rng.randrange(6)
    if how == 0:
        rng.choice(maps).append(pair)
    elif how == 1:
        maps = [[other for other in each if other is not pair] for each in maps]
    else:
        pair[how > 2] = edit_bytes(rng, pair[how > 2])
    return PSBT_MAGIC + b"".join(map(write_map, maps))


def or_else(edit, fallback):
    """An earlier edit may have broken the structure that this one needs."""

    def either(rng, value):
        try:
            return edit(rng, value) if rng.randrange(4) else fallback(rng, value)
        except ValueError:
            return fallback(rng, value)

    return either


def _edit_inside(rng, text):
    """A string is edited as what it encodes."""
    if text.startswith("cHNidP"):
        return base64.b64encode(edit_psbt(rng, base64.b64decode(text))).decode()
    if text.startswith("{"):
        return to_json(edit_json(rng, json.loads(text)))
    return edit_bytes(rng, bytes.fromhex(text)).hex()


edit_string = or_else(_edit_inside, edit_text)


def _places(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key in list(value if isinstance(value, dict) else range(len(value)))[:40]:
            yield from _places(value[key], (*path, key))


def _replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = _replaced(value[path[0]], path[1:], new)
    return copy


def _edit_node(rng, node):
    match node:
        case bool():
            return not node
        case int() | float():
            return rng.choice(EDGES)
        case str() if node.isdecimal() and len(node) < 20:
            return str(rng.choice(EDGES))
        case str() if type(node) is str and len(node) < 20_000:
            return edit_string(rng, node)
        case bytes():
            return edit_bytes(rng, node)
        case [_, *_]:
            at = rng.randrange(len(node))
            copies = rng.choice((0, 0, 2, 3, 70 if len(repr(node[at])) < 2_000 else 2))
            return [*node[:at], *[node[at]] * copies, *node[at + 1 :]]
        case dict() if node:
            key = rng.choice(list(node))
            renamed = {_edit_node(rng, key): node[key]} if rng.randrange(2) else {}
            return {k: v for k, v in node.items() if k != key} | renamed
    return node


def _edit_tree(rng, tree, junk):
    places = list(_places(tree))
    path, node = rng.choice(places)
    match rng.randrange(6):
        case 0:
            node = rng.choice(places)[1]
        case 1 | 2:
            node = rng.choice(junk)
        case _:
            node = _edit_node(rng, node)
    return _replaced(tree, path, node)


def edit_json(rng, tree):
    return _edit_tree(rng, tree, JSON_JUNK)


def edit_packed(rng, tree):
    return _edit_tree(rng, tree, PACKED_JUNK)


def to_json(tree):
    if isinstance(tree, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{to_json(v)}" for k, v in tree.items()) + "}"
    if isinstance(tree, list):
        return "[" + ",".join(map(to_json, tree)) + "]"
    return tree if isinstance(tree, Verbatim) else json.dumps(tree)


def to_bytes(text):
    return text.encode(errors="surrogatepass")


def json_bytes(tree):
    return to_bytes(to_json(tree))


def packed(tree):
    return msgpack.packb(tree, unicode_errors="surrogatepass")
