"""Every alert clears when its remedy is followed, and every remedy names what exists."""

import ast
import functools
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from arknode import Alert, ArknodeError
from arknode.sim.world import World
from tests.node.alerts import (  # noqa: F401
    copies,
    delegate_server,
    delegation,
    money,
    signer,
    surroundings,
    webhooks,
)
from tests.node.alerts.table import ROWS, near_expiry_by, run
from tests.node.cli.shell import arknode

ROOT = Path(__file__).parents[2]


def standing(wallet, code):
    return [alert.message for alert in wallet.health().alerts if alert.code == code]


@functools.cache
def play(name):
    """The places in the source that made an alert meanwhile."""
    (code, scene), places, make = ROWS[name], set(), Alert.__init__

    def noting(*arguments):
        caller = sys._getframe(1)
        places.add((Path(caller.f_code.co_filename).name, caller.f_lineno))
        make(*arguments)

    with (
        tempfile.TemporaryDirectory() as directory,
        World(Path(directory)) as world,
        mock.patch.object(Alert, "__init__", noting),
    ):
        steps = scene(world)
        wallet = next(steps)
        messages = standing(wallet, code)
        assert messages, wallet.health().alerts
        try:
            wallet = steps.send(messages[0])
        except StopIteration:
            world.settle()
        assert not standing(wallet, code)
        steps.close()
    return places


@pytest.mark.parametrize("name", ROWS)
def test_the_alert_clears_when_its_remedy_is_followed(name):
    assert play(name)


def alerts_in_source():
    for path in (ROOT / "node/api/health").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "Alert":
                yield path.name, node


def test_every_alert_has_a_row_and_is_in_the_manual():
    page = (ROOT / "docs/operations.md").read_text()
    cells = re.findall(r"^\| (`[^|]+)\|", page[page.index("| Code |") : page.index("## Met")], re.M)
    documented = {code for cell in cells for code in re.findall(r"`(\w+)`", cell)}
    assert documented == {code for code, _ in ROWS.values()}
    codes = (call.args[1] for _, call in alerts_in_source())
    assert {code.value for code in codes if isinstance(code, ast.Constant)} <= documented
    # Some take their code from a problem, so each place must also be reached.
    reached = set().union(*map(play, ROWS))
    assert {(file, call.lineno) for file, call in alerts_in_source()} - reached == set()


def texts():
    """Every string of the product, with a mark for each value that it is given."""
    for folder in ("actors", "adapters", "messages", "node", "protocol", "storage"):
        for path in (ROOT / folder).rglob("*.py"):
            if "arknode " in (source := path.read_text()):
                for node in ast.walk(ast.parse(source)):
                    if isinstance(node, ast.JoinedStr):
                        yield "".join(
                            p.value if isinstance(p, ast.Constant) else "X" for p in node.values
                        )
                    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                        yield node.value


def test_every_command_that_a_message_gives_exists_with_its_options():
    commands = {found for text in texts() for found in re.findall(r"`arknode ([^`]+)`", text)}
    assert len(commands) > 20
    helps = functools.cache(lambda *words: arknode(*words, "--help", env={"COLUMNS": "200"}))
    for command in commands:
        words = command.removeprefix("--dir NEW ").split()
        verbs = words[:2] if words[0] in ("mirror", "devnet", "channel", "delegate") else words[:1]
        shown = helps(*verbs) if verbs[0] != "X" else helps()
        assert shown.status == 0, command
        assert all(word in shown.out for word in words if word.startswith("--")), command


def _expire(world, node):
    (coin,) = node.grant(50_000)
    near_expiry_by(world, node, -7_200)
    return coin


@pytest.mark.parametrize(
    ("prepare", "call", "verb"),
    [
        (lambda _, n: n.deposit(50_000), lambda n, _: n.send(n.address(), 1_000), "board"),
        (_expire, lambda n, _: n.send(n.address(), 1_000), "refresh"),
        (_expire, lambda n, coin: n.send(n.address(), 1_000, vtxos=[coin]), "refresh"),
        (_expire, lambda n, coin: n.exit([coin]), "refresh"),
    ],
    ids=["deposit", "expired", "expired and named", "swept"],
)
def test_a_refusal_gives_the_command_that_frees_the_money(world, prepare, call, verb):
    node = world.wallet("alice", automatic=False)
    coin = prepare(world, node)
    with pytest.raises(ArknodeError) as refusal:
        call(node, coin)
    run(node, refusal.value.message, verb)
    assert node.send(node.address(), 1_000).result().status == "successful"
