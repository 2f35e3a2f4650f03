"""Targets for what is read from disk: records, packages, the seed file and the settings."""

import atexit
import dataclasses
import enum
import json
import shutil
import tempfile
import types
import typing
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import msgpack

from arknode.adapters import keyfile
from arknode.home import config
from arknode.messages import codec
from arknode.messages.errors import InvalidInput
from arknode.protocol.channel import ChannelPolicy
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import parse_package
from arknode.protocol.psbt import Psbt
from arknode.protocol.taproot import Leaf
from arknode.sim.world import World
from tests.adapters.arkade.samples import psbt
from tests.fuzz.harness import Sample, Target
from tests.fuzz.mutation import edit_json, edit_packed, edit_text, json_bytes, packed, to_bytes
from tests.fuzz.replies import body_floods
from tests.messages import schema
from tests.protocol.channels import BLOCKS
from tests.protocol.spending import OWNER, outpoint, vtxo_tree

PLAIN = {int: 1, float: 1.5, bool: False, str: "text", bytes: OWNER, Outpoint: outpoint(1)}
PLAIN |= {Leaf: vtxo_tree().leaf(vtxo_tree().scripts[0]), Psbt: psbt(1), ChannelPolicy: BLOCKS}
"""Beside the plain types, those whose constructors would refuse made-up fields."""
PASSPHRASE = "open sesame"
SETTINGS = """# A comment
operator_url = "https://user:secret@operator.example:7070/ark"
bitcoind_url = 'http://[::1]:18443'
bitcoind_cookie = "/data/.cookie"

[policy]
automatic = false
refresh_blocks = 1_44
max_fee_rate = 50.5
gather_seconds = "0.25"
"""


@cache
def scratch():
    folder = tempfile.mkdtemp(prefix="arknode-fuzz-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


def written(name, data):
    (path := scratch() / name).write_bytes(data)
    return path


def example(hint, within=()):
    """A value of a stored type, with something in every list, map and optional field."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return example(next(arg for arg in args if arg not in within), within)
    if origin is tuple:
        return tuple(example(arg, within) for arg in args if arg not in (..., *within))
    if origin in (dict, Mapping):
        return {example(args[0]): example(args[1], within)}
    if hint in PLAIN or hint is types.NoneType:
        return PLAIN.get(hint)
    if issubclass(hint, enum.Enum):
        return next(iter(hint))
    if issubclass(hint, codec.Record) and "TAG" not in vars(hint):
        hint = next(cls for cls in records() if issubclass(cls, hint) and cls not in within)
    fields = codec.stored_fields(hint) if dataclasses.is_dataclass(hint) else ()
    return hint(**{field.name: example(kind, (*within, hint)) for field, kind in fields})


@cache
def records():
    """The simplest first, as the first that fits stands in for an abstract field."""
    return sorted(schema.records(), key=lambda cls: (len(dataclasses.fields(cls)), cls.TAG))


def record(data):
    again = codec.encode(codec.decode(data, codec.Record))
    assert codec.encode(codec.decode(again, codec.Record)) == again


def record_samples():
    raws = (msgpack.unpackb(codec.encode(example(cls)), strict_map_key=False) for cls in records())
    return [Sample(record, raw, edit_packed, packed, raw[0]) for raw in raws]


def record_floods():
    size = 100_000
    claims = [kind + size.to_bytes(4, "big") for kind in (b"\xdd", b"\xdf", b"\xc6", b"\xdb")]
    return [
        *(claim[:1] + b"\xff" * 4 for claim in claims),
        *(claim * 500 + bytes(size) for claim in claims),
        *(claims[0] + unit * size for unit in (b"\x90", b"\x80", b"\x91")),
    ]


def package(data):
    """The seal is not checked, or no edit would get past it."""
    found = parse_package(data)
    assert parse_package(found.serialize()) == found
    found.verify()


def packages():
    with World(Path(tempfile.mkdtemp(dir=scratch()))) as world:
        alice = world.wallet("alice")
        alice.grant(50_000)
        alice.send(alice.receive("rent"), 20_000).result()
        return [Sample(package, json.loads(alice.export_vtxos()), edit_json, json_bytes)]


def seed_file(data):
    keyfile.read_seed(written("seed", data), PASSPHRASE)


def with_checksum(tree):
    """Otherwise every edit would stop at the checksum."""
    try:
        body = json.loads(json_bytes(tree))
        body.pop("checksum", None)
        return json.dumps(body | {"checksum": keyfile._checksum(body)}).encode()
    except (ValueError, TypeError, AttributeError, RecursionError):
        return json_bytes(tree)


def seed_files():
    for passphrase in (PASSPHRASE, None):
        path = Path(tempfile.mkdtemp(dir=scratch())) / "seed"
        keyfile.write_seed(path, keyfile.Seed("some words", "more"), passphrase, cost=1)
        yield Sample(seed_file, json.loads(path.read_bytes()), edit_json, with_checksum)


def settings_file(data, environment=types.MappingProxyType({})):
    found = config.load(written(config.FILE, data).parent, environment)
    # What was read must survive being written, as creating a wallet does.
    again = config.load(written(config.FILE, found.as_toml().encode()).parent, {})
    assert dataclasses.replace(again, policy=found.policy) == found


def variable(name, text):
    settings_file(SETTINGS.encode(), {f"ARKNODE_{name}": text})


def settings_samples():
    variables = {
        "OPERATOR_URL": "http://bücher.example:80/a",
        "BITCOIND_USER": "user",
        "POLICY_MAX_INPUTS": "100",
    }
    return [
        *[Sample(settings_file, SETTINGS, edit_text, to_bytes)] * 3,
        *(Sample(partial(variable, name), text, edit_text) for name, text in variables.items()),
    ]


def settings_floods():
    values = ("[" * 5_000, "{a=" * 5_000, "9" * 5_000, "0x" + "f" * 5_000, '"' + "[" * 5_000 + '"')
    texts = (
        *(f"[policy]\nmax_inputs = {value}" for value in values),
        *(unit * count + "a = 1" for unit in ("a.", "a", "\n") for count in (450, 7_000, 30_000)),
        "[" + "a." * 7_000 + "a]",
        "a = " + "[\n" * 5_000,
        f"[policy.max_inputs{'.a' * 480}]\n{'a.' * 480}a = 1",
    )
    return [text.encode() for text in texts]


TARGETS = {
    "record": Target(record_samples, codec.CodecError, record_floods),
    "package": Target(packages, ProtocolError, body_floods),
    "seed_file": Target(lambda: list(seed_files()), keyfile.KeyFileError, body_floods),
    "settings": Target(settings_samples, InvalidInput, settings_floods),
}
