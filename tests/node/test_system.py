"""A host's actors with no wallet: refs, keys, timeouts, and what dumps show of them."""

import enum
import json
import subprocess
import sys
from dataclasses import dataclass, field

import pykka
import pytest

from arknode import (
    ActorFailed,
    AlreadyRunning,
    InvalidInput,
    KeyConflict,
    Node,
    NotRunning,
    Reader,
    Refused,
    Timeout,
    host,
)
from arknode.dump import text
from arknode.storage.runtime import REMEMBER_SECONDS, REQUEST_KEYS
from tests.node.cli.shell import arknode, environment

PATIENCE = 30


class Size(enum.Enum):
    LARGE = "large"


@dataclass(frozen=True)
class Card:
    holder: str
    pin: str = field(repr=False)


@host.record("test.system.add")
class Add(host.Record):
    amount: int


@host.record("test.system.basket")
class Basket(host.Record):
    size: Size
    cards: dict[str, tuple[Card, ...]]
    last: Add | None
    token: str = field(repr=False)


@host.record("test.system.charge")
class Charge(host.Effect):
    basket: Basket


BASKET = Basket(Size.LARGE, {"home": (Card("Mustermann", "pin-4711"),)}, Add(987_654), "tok-0815")


class Tally(host.DurableActor):
    kind = "manager"  # A system has none of a wallet's kinds, so their names are free.

    def receive(self, turn, message):
        turn.cause = f"tally of {turn.key}"
        match message:
            case Add(amount) if amount < 0:
                raise Refused("too little")
            case Add(amount):
                turn.become(
                    Add((turn.state or Add(0)).amount + 100 * amount // amount)
                )  # 0 crashes.
                return turn.state
            case Basket():
                turn.become(message)
                return turn.effect(Charge(message))
            case _:
                try:
                    return {}["card"]
                except KeyError as error:
                    raise ValueError("declined") from error


def decline(effect, emit):
    raise Refused("no")


@pytest.fixture(params=["threads", "connected", "simulated"])
def system(request, tmp_path):
    if request.param == "simulated":
        yield request.getfixturevalue("world").system("tally", actors=[Tally()])
        return
    with (
        host.System.open(tmp_path / "tally", actors=[Tally()]) as opened,
        host.System.connect(opened.directory) as connected,
    ):
        yield opened if request.param == "threads" else connected


def test_a_ref_is_pykkas_own(system):
    ref = system.actor("manager/a")
    assert type(ref) is pykka.ActorRef
    ref.tell(host.Keyed(Add(1), "first"))
    futures = [ref.ask(sent, block=False) for sent in (Add(1), host.Keyed(Add(1), "first"))]
    assert pykka.get_all(futures, timeout=PATIENCE) == [Add(200), Add(100)]
    with pytest.raises(Refused, match="too little"):
        ref.ask(Add(-1))
    with pytest.raises(TypeError, match="only records"):
        ref.tell("text")
    with pytest.raises(InvalidInput, match="node's own"):
        system.actor("root")
    system.close()
    with pytest.raises(pykka.ActorDeadError):
        ref.tell(Add(1))


def test_a_key_is_handled_once_and_serves_one_message(system):
    system.tell("manager/a", Add(1), key="k")
    for call in (system.tell, system.ask):
        for to, message in (("manager/a", Add(2)), ("manager/b", Add(1))):
            with pytest.raises(KeyConflict):
                call(to, message, key="k")
        for bad in ("", "x" * 257, "\n", 7):
            with pytest.raises(InvalidInput):
                call("manager/a", Add(1), key=bad)
    assert system.ask("manager/a", Add(1)) == Add(200)
    assert system.ask("manager/a", Add(1), key="k") == Add(100)
    assert (system.state_of("manager/a"), system.state_of("manager/b")) == (Add(200), None)


def test_an_ask_that_times_out_goes_on(system):
    with pytest.raises(Timeout, match="goes on"):
        system.ask("manager/a", Add(0), timeout=0.2)
    assert [mail.type for mail in system.dump("manager/a").actors[0].mailbox] == ["Add"]


def test_a_key_outlasts_a_restart_and_is_forgotten_with_its_answer(world):
    system = world.system("tally", actors=[Tally()])
    system.tell("manager/a", Add(1), key="k")
    system.process.kill()
    with pytest.raises(NotRunning, match="killed; the request was not stored"):
        system.ask("manager/a", Add(1), key="k")
    system.process.start()
    assert system.ask("manager/a", Add(1), key="k") == Add(100)
    world.clock.advance(REMEMBER_SECONDS + 2)
    system.tell("manager/b", Add(1), key="later")
    with system.process.store.read() as view:
        assert list(REQUEST_KEYS.keys(view)) == ["later"]
    assert system.ask("manager/a", Add(2), key="k") == Add(200)


def test_a_nodes_own_calls_go_through_refs(alice, monkeypatch):
    asked, ask = [], pykka.ActorRef.ask
    monkeypatch.setattr(
        pykka.ActorRef, "ask", lambda ref, *a, **k: asked.append(ref.actor_urn) or ask(ref, *a, **k)
    )
    alice.address()
    assert asked == ["wallet"]


def test_a_missing_handler_is_named(world, tmp_path):
    class Careful(Tally):
        kind, needs_handlers = "careful", (Charge,)

    for open_it in (
        lambda: host.System.open(tmp_path / "never", actors=[Careful()]),
        lambda: Node.create(tmp_path / "never", operator="", actors=[Careful()]),
        lambda: world.wallet("wallet", actors=[Careful()]),
    ):
        with pytest.raises(InvalidInput, match=r"'careful' cannot .* Charge has no handler"):
            open_it()
    assert not (tmp_path / "never").exists()

    world.expect_dead_letters("manager/a")
    system, began = world.system("tally", actors=[Tally()]), world.now
    with pytest.raises(ActorFailed, match="Charge has no handler"):
        system.ask("manager/a", BASKET)
    assert (system.state_of("manager/a"), world.now) == (None, began)


def test_a_directory_holds_a_system_or_a_wallet(alice, tmp_path):
    (alice.directory / "seed.json").rename(tmp_path / "seed.json")
    for directory in (tmp_path, alice.directory):
        with pytest.raises(Refused, match="holds a wallet"):
            host.System.open(directory, actors=[])
    with host.System.open(tmp_path / "tally", actors=[Tally()]) as system:
        with pytest.raises(AlreadyRunning):
            host.System.open(system.directory, actors=[])
        system.ask("manager/a", Add(1))
    with pytest.raises(Refused, match="no wallet"):
        Node.open(system.directory)
    with Reader.of(system.directory) as reader, pytest.raises(Refused, match="no wallet"):
        reader.health()
    with host.System.open(system.directory, actors=[Tally()]) as system:
        assert system.state_of("manager/a") == Add(100)


def test_a_process_without_the_classes_shows_names_traces_and_dead_letters(world, tmp_path):
    world.expect_dead_letters("manager/a")
    system = world.system("tally", actors=[Tally()], handlers={Charge: decline})
    system.tell("manager/a", BASKET)
    world.run(60)
    at, page = ["--dir", str(system.directory)], tmp_path / "page.html"
    commands = [
        ["--json", "dump", "manager/a"],
        ["dump", "manager/a"],
        ["dead-letters"],
        ["trace", "tally of a"],
        ["dump", "--html", str(page)],
        ["dump", "manager/a", "--redact"],
        ["dump", "--redact", "--html", f"{page}.redacted"],
    ]
    script = f"from arknode.cli import main\nfor c in {commands}: main({at} + c); print('=====')"
    run = subprocess.run(
        [sys.executable, "-c", script], env=environment(), capture_output=True, text=True
    )
    data, dump, letters, trace, _, redacted, *_ = run.stdout.split("=====")
    (actor,) = json.loads(data)["actors"]
    cards = {"home": [{"@": "Card", "holder": "Mustermann"}]}
    basket = {"@": "Basket", "size": "large", "cards": cards}
    basket["last"] = {"@": "Add", "amount": 987_654}
    assert (actor["state"], actor["details"]) == ("Basket", basket)
    (letter,) = actor["dead_letters"]
    assert letter["message"]["effect"] == {"@": "Charge", "basket": basket}
    assert [line.rpartition(" ")[2] for line in letter["traceback"]] == [
        *("Tally.receive", "KeyError", "Tally.receive", "ValueError")
    ]
    assert letter == system.dead_letters()[0].as_json()
    assert "new → Basket; starts Charge" in trace
    for form in (dump, letters, page.read_text("utf-8")):
        assert "holder" in form and "Mustermann" in form and "in Tally.receive" in form
        assert "pin-4711" not in form and "tok-0815" not in form and "Balance" not in form
    assert "tally of a" in dump and "new → Basket" in page.read_text("utf-8")
    hidden_page = tmp_path.joinpath("page.html.redacted").read_text("utf-8")
    for form in (redacted, hidden_page):
        assert "holder" in form and "in Tally.receive" in form
        for private in ("Mustermann", "987654", "pin-4711", "tok-0815", "declined", "tally of a"):
            assert private not in form
    (pseudonym,) = system.dump(redact=True).traces
    assert system.trace(pseudonym).id == "tally of a"


def test_the_command_line_drops_a_running_systems_dead_letter(tmp_path):
    with host.System.open(tmp_path, actors=[Tally()]) as system:
        system.tell("manager/a", BASKET)
        (letter,) = system.dead_letters()
        assert text.dead_letter(letter).endswith("raised  NoHandler")
        assert arknode("--dir", tmp_path, "dead-letters", "--drop", letter.seq).status == 0
        assert system.dead_letters() == []
    assert "no wallet" in arknode("--dir", tmp_path, "dead-letters", "--drop", 1).line()
    assert "no wallet" in arknode("--dir", tmp_path, "history").line()


def test_defining_actors_and_flows_loads_no_engine():
    script = "import sys; from arknode.host import Flow, Machine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "arknode.host" in loaded.split()
    assert not {"httpx", "filelock", "arknode.engine.wiring"} & set(loaded.split())
