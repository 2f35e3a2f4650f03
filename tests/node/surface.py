"""The public surface as lines of text. To record additions: python -m tests.node.surface"""

import dataclasses
import enum
import inspect
import tempfile
from pathlib import Path

import arknode
from arknode import host, metrics
from arknode.cli import program
from arknode.sim.world import World

RECORDED = Path(__file__).with_name("surface.txt")
MADE_BY_CALLERS = ("NodeCollector", "MetricsServer", "Presigned", "Sweepable")


def python_lines():
    for module in (arknode, host, metrics):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if inspect.isclass(value):
                yield from _class_lines(path, value)
            elif inspect.isfunction(value):
                yield from _call_lines(path, value)


def _class_lines(path, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value}" for member in cls)
        return
    if issubclass(cls, Exception):
        yield from (f"{path} is a {base.__name__}" for base in cls.__mro__[1:-3])
        yield from (f"{path} has the code {code}" for code in getattr(cls, "codes", ()))
        return
    if dataclasses.is_dataclass(cls):
        yield from (f"{path}.{field.name}" for field in dataclasses.fields(cls))
    if cls.__name__ in MADE_BY_CALLERS:
        yield from _call_lines(path, cls)
    ours = [base for base in cls.__mro__ if base.__module__.startswith("arknode")]
    for name in {name for base in ours for name in vars(base) if name[0] != "_"}:
        if name not in ("TAG", "VERSION") and (name != "of" or cls is arknode.Reader):
            yield f"{path}.{name}"
            if inspect.isroutine(member := getattr(cls, name)):
                yield from _call_lines(f"{path}.{name}", member)


def _call_lines(path, function):
    """A new argument without a default would break callers, so those that need one are a line."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    yield f"{path} requires ({', '.join(required)})"
    for place, p in enumerate(parameters):
        where = "by name" if p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) else f"at {place}"
        yield f"{path} takes {p.name} {where}" + (
            "" if p.default is p.empty else f" = {p.default!r}"
        )


def command_lines(command=None, path="$ arknode"):
    command = command or program.build()
    yield path
    own = [p for p in command.params if path == "$ arknode" or p not in program.GLOBALS]
    for place, param in enumerate(p for p in own if p.param_type_name == "argument"):
        yield f"{path} argument {place}: {param.name}"
    for param in (p for p in own if p.param_type_name == "option"):
        yield from (f"{path} {flag}{'' if param.is_flag else ' VALUE'}" for flag in param.opts)
    yield f"{path} requires ({', '.join(p.name for p in own if p.required)})"
    for name, child in getattr(command, "commands", {}).items():
        yield from command_lines(child, f"{path} {name}")


def json_lines(directory):
    """Of the real commands, on a wallet that has something for each to show."""
    from tests.node.cli.shell import arknode as run

    with World(directory) as world:
        node = world.wallet("wallet")
        node.grant(50_000, 60_000)
        node.deposit(20_000, onchain=True)
        id = node.send(node.address(new=True), 1_000).result().id
        values = {"exit_quote": node.exit_quote(all=True), "restore": node.restore(1)}
        node.exit([node.vtxos()[-1].outpoint]).wait()
        node.close()
    for name, value in values.items():
        if hasattr(value, "as_json"):
            yield from _keys(f"json {name}()", value.as_json())
    reads = ("balance", "vtxos", "history", "events", "keys", "exits", "dump", "audit", "health")
    extra = [("status", id), ("trace", id), ("backup", directory / "copy"), ("status", "none")]
    for command in [*((name,) for name in reads), *extra]:
        shown = run("--json", "--dir", directory / "wallet", *command).json
        yield from _keys(f"json {command[0]}", shown)


def _keys(path, value):
    """Not an actor's own state, nor a map whose keys are data."""
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in ("details", "states", "skipped") and f"{path}.{key}" != "json dump.exits":
                yield from _keys(f"{path}.{key}", item)


def lines(directory):
    return {*python_lines(), *command_lines(), *json_lines(directory)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        known = RECORDED.read_text().splitlines() if RECORDED.exists() else []
        RECORDED.write_text("\n".join(sorted({*known, *lines(Path(scratch))})) + "\n")
