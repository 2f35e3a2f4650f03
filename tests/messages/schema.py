"""The stored shape of every record, and what would make old data unreadable.

python -m tests.messages.schema [--force]    rewrites schema.json
"""

import dataclasses
import enum
import importlib
import json
import pkgutil
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path

import arknode.actors
import arknode.messages
import arknode.storage
from arknode.messages.codec import RECORDS, Record, stored_fields

SNAPSHOT = Path(__file__).with_name("schema.json")


def records():
    """Every tagged class of ours."""
    for package in (arknode.messages, arknode.storage, arknode.actors):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return [cls for cls in RECORDS.values() if cls.__module__.startswith("arknode.")]


def current():
    return describe(records())


def describe(classes):
    shapes = {}
    for cls in classes:
        _name(cls, shapes)
    return dict(sorted(shapes.items()))


def breaks(old, new):
    """Why data written as `old` could not be read as `new`."""
    read_text = [name for name, shape in new.items() if shape.get("from_text")]
    tags = {name for name, shape in new.items() if shape.get("version")}
    for name, was in old.items():
        now = new.get(name)
        if now is None:
            if was.get("version"):  # An untagged type is read only as a field, and so checked.
                yield f"{name} is gone"
        elif "values" in was:
            yield from (f"{name} lost {v!r}" for v in was["values"] if v not in now["values"])
        elif now["version"] < was["version"]:
            yield f"{name} went back a version"
        elif now["version"] > was["version"]:
            if not now["upgrades"]:
                yield f"{name} has a new version but no upgrade"
        else:
            yield from _field_breaks(name, was["fields"], now["fields"], read_text, tags)


def _field_breaks(name, old, new, read_text, tags):
    if len(new) < len(old):
        yield f"{name} lost a field"
    for was, now in zip(old, new, strict=False):
        reads = [now, *(now.replace(t, "str") for t in read_text), _narrowed(now, was, tags)]
        if {was, f"{was} = ..."}.isdisjoint(reads):
            yield f"{name} had {was!r} where it has {now!r}"
    for added in new[len(old) :]:
        if not added.endswith(" = ..."):
            yield f"{name} gained {added!r} with no default"


def _narrowed(now, was, tags):
    """The field without the records that its union has gained: a tag tells them apart."""
    had = set(was.removesuffix(" = ...").partition(": ")[2].split(" | "))
    bare, has_default, _ = now.partition(" = ...")
    name, _, union = bare.partition(": ")
    kept = (member for member in union.split(" | ") if member in had or member not in tags)
    return f"{name}: {' | '.join(kept)}{has_default}"


def _name(hint, shapes):
    """A type as text; the shapes of the classes in it go into `shapes`."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    names = ["..." if part is ... else _name(part, shapes) for part in parts]
    if origin in (types.UnionType, typing.Union):
        return " | ".join(sorted(names))
    if origin:
        return f"{'dict' if origin is Mapping else origin.__name__}[{', '.join(names)}]"
    if issubclass(hint, enum.Enum):
        name = _untagged(hint)
        shapes[name] = {"values": [member.value for member in hint]}
        return name
    if not dataclasses.is_dataclass(hint):
        return "None" if hint is types.NoneType else hint.__name__
    name = vars(hint).get("TAG") or _untagged(hint)
    if name not in shapes:
        upgrades = issubclass(hint, Record) and hint.upgrade.__func__ is not Record.upgrade.__func__
        shapes[name] = {"version": getattr(hint, "VERSION", 0), "upgrades": upgrades}
        if hasattr(hint, "from_text"):
            shapes[name]["from_text"] = True
        shapes[name]["fields"] = [_field(*field, shapes) for field in stored_fields(hint)]
    return name


def _untagged(cls):
    return f"{cls.__module__.removeprefix('arknode.')}.{cls.__name__}"


def _field(field, hint, shapes):
    required = field.default is field.default_factory is dataclasses.MISSING
    return f"{field.name}: {_name(hint, shapes)}{'' if required else ' = ...'}"


if __name__ == "__main__":
    shapes = current()
    if "--force" not in sys.argv and (found := [*breaks(json.loads(SNAPSHOT.read_text()), shapes)]):
        sys.exit("\n".join([*found, "Add a migration, then run this again with --force."]))
    SNAPSHOT.write_text(json.dumps(shapes, indent=1) + "\n")
