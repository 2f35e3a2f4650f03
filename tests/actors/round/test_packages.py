"""The entry to the rounds, given packages that the wallet would not compose."""

from dataclasses import replace

import pytest

from arknode.actors.books import watches
from arknode.actors.vtxo.actor import VtxoActor
from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.errors import Refused
from arknode.messages.round import ROUNDS, Input, Output, Package
from arknode.messages.round_state import NoncesSent, Queued, Registering
from arknode.messages.vtxo import Engage, ReserveForfeit, ReserveSpend
from arknode.messages.wallet import WALLET, Board, Leave, Refresh, Submit
from arknode.protocol.address import onchain_script
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.storage.coins import VTXOS
from arknode.storage.rounds import ENDED_ROUNDS, OPEN_ROUNDS
from tests.actors.round.scenes import (
    REGISTER,
    amounts,
    assert_settled,
    calls,
    phases,
    relay,
    run_to,
)
from tests.books import outside_address, paid_onchain
from tests.probes import rows


@pytest.fixture
def package(alice):
    """A sound refresh of two coins to one script."""
    coins = [rows(alice, VTXOS)[at].vtxo for at in alice.grant(10_000, 10_000)]
    inputs = tuple(Input(coin.outpoint, coin.amount, coin.lock) for coin in coins)
    outputs = tuple(Output(10_000, coin.lock.script, replaces=(coin.outpoint,)) for coin in coins)
    return Package("op", (), inputs, outputs, max_fee=100)


def held(node):
    (round,) = rows(node, OPEN_ROUNDS).values()
    return round.packages


def together(node, *requests):
    """Have the requests arrive within one commit."""
    futures = [node.process.dispatcher.submit(WALLET, Submit(request)) for request in requests]
    node.process.commit()
    actions = [future.get(timeout=0) for future in futures]
    assert all(isinstance(action, Action) for action in actions)
    return [node.operation(action.id) for action in actions], {action.owner for action in actions}


def leave(*coins):
    script = onchain_script(outside_address(), Network.REGTEST)
    return Leave(Payment(outside_address(), script, 0), coins)


@pytest.mark.rule("R1", "R2", "R4", "R6")
def test_repeats_are_dropped_and_every_field_is_kept(alice, package):
    doubled = replace(package, forfeits=package.forfeits * 2, outputs=package.outputs * 2)
    alice.process.ask(ROUNDS, doubled)
    assert held(alice) == (package,)
    assert [vtxo.holder for vtxo in alice.vtxos()] == ["op", "op"]


@pytest.mark.rule("R4")
def test_outputs_that_name_no_source_are_told_apart_by_script(alice, package):
    output = replace(package.outputs[0], amount=20_000, replaces=())
    alice.process.ask(ROUNDS, replace(package, outputs=(output, output)))
    assert held(alice)[0].outputs == (output,)


@pytest.mark.rule("R5")
def test_amounts_come_from_the_store(alice, package):
    wrong = tuple(replace(coin, amount=1) for coin in package.forfeits)
    alice.process.ask(ROUNDS, replace(package, forfeits=wrong))
    assert held(alice) == (package,)


@pytest.mark.rule("R1", "R5", "R6", "R8")
@pytest.mark.parametrize(
    ("flaw", "code"),
    [
        ("unknown coin", "not_found"),
        ("unknown deposit", "not_found"),
        ("rival's coin", "funds_locked"),
        ("inflated", "bad_package"),
        ("no outputs", "bad_package"),
        ("negative output", "bad_package"),
        ("fee over the cap", "fee_too_high"),
    ],
)
def test_flawed_package_is_refused_whole(alice, package, flaw, code):
    (first, second), (one, two) = package.forfeits, package.outputs
    stranger = replace(second, outpoint=Outpoint.of("ab" * 32, 0))
    if flaw == "rival's coin":
        relay(alice, second.outpoint, ReserveSpend("rival"))
    changes = {
        "unknown coin": {"forfeits": (first, stranger)},
        "unknown deposit": {"deposits": (stranger,)},
        "inflated": {
            "forfeits": (first, replace(second, amount=10_001)),
            "outputs": (one, replace(two, amount=10_001)),
        },
        "no outputs": {"outputs": ()},
        "negative output": {"outputs": (replace(one, amount=20_001), replace(two, amount=-1))},
        "fee over the cap": {"outputs": (one, replace(two, amount=9_899))},
    }
    with pytest.raises(Refused) as refusal:
        alice.process.ask(ROUNDS, replace(package, **changes.get(flaw, {})))
    assert refusal.value.code == code
    assert phases(alice) == []
    assert rows(alice, VTXOS)[first.outpoint].holder == ""


@pytest.mark.rule("R6", "V7")
def test_coin_that_misses_the_rounds_notices_still_gives_its_forfeit(alice, monkeypatch):
    def deaf(self, turn, message, receive=VtxoActor.receive):
        if isinstance(message, Engage) or (
            isinstance(message, ReserveForfeit) and not message.adopt
        ):
            raise OSError("gone")
        return receive(self, turn, message)

    coins = alice.grant(10_000)
    monkeypatch.setattr(VtxoActor, "receive", deaf)
    assert alice.refresh(coins).result().outputs == (alice.vtxos()[0].outpoint,)
    assert_settled(alice, 10_000)


@pytest.mark.rule("R2", "R3", "R11", "G12")
def test_packages_that_arrive_together_share_a_round_and_keep_their_own_outputs(world, alice):
    coins = alice.grant(10_000, 20_000, 30_000)
    operations, rounds = together(
        alice, Refresh((coins[2],)), leave(coins[1]), Refresh((coins[0],))
    )
    movements = [operation.result() for operation in operations]
    assert (len(rounds), calls(alice, REGISTER)) == (1, 1)
    assert [(m.kind, m.amount) for m in movements] == [
        (Kind.REFRESH, 0),
        (Kind.LEAVE, -20_000),
        (Kind.REFRESH, 0),
    ]
    new = {vtxo.outpoint: vtxo.amount for vtxo in alice.vtxos()}
    assert new == {movements[0].outputs[0]: 30_000, movements[2].outputs[0]: 10_000}
    assert paid_onchain(world, outside_address()) == 20_000
    assert_settled(alice, 40_000)


@pytest.mark.rule("R3")
@pytest.mark.parametrize("phase", [Registering, Queued, NoncesSent])
def test_package_that_comes_after_registration_gets_a_new_round(world, alice, phase):
    coins = alice.grant(10_000, 20_000)
    first = alice.refresh(coins[:1])
    run_to(world, alice, phase)
    second = alice.refresh(coins[1:])
    assert [len(round.packages) for round in rows(alice, OPEN_ROUNDS).values()] == [1, 1]
    assert (first.result().inputs, second.result().inputs) == ((coins[0],), (coins[1],))
    assert amounts(alice) == [10_000, 20_000]


@pytest.mark.rule("R3")
@pytest.mark.parametrize(("other", "count"), [("leave", 2), ("refresh", 1)])
def test_deposits_share_no_round_with_onchain_outputs(alice, other, count):
    (coin,) = alice.grant(10_000)
    alice.deposit(20_000)
    operations, rounds = together(
        alice, Board(), leave(coin) if other == "leave" else Refresh((coin,))
    )
    assert len(rounds) == count
    assert all(operation.result() for operation in operations)


@pytest.mark.rule("R9")
def test_package_that_the_operator_refuses_does_not_sink_its_neighbour(world, alice):
    bad, good = alice.grant(10_000, 20_000)
    vtxos = world.operator.records.vtxos
    vtxos.put(bad, replace(vtxos[bad], spent=True))
    operations, _ = together(alice, Refresh((bad,)), Refresh((good,)))
    world.run(5)
    assert [operation.status for operation in operations] == ["failed", "successful"]


@pytest.mark.rule("G6")
def test_cancelled_package_leaves_its_round_and_frees_its_coins(world, alice):
    coins = alice.grant(10_000, 20_000)
    (gone, kept), _ = together(alice, Refresh((coins[0],)), Refresh((coins[1],)))
    assert alice.cancel(gone).status == "cancelled"
    assert alice.balance().spendable == 10_000
    run_to(world, alice, Queued)
    with pytest.raises(Refused, match="too late"):
        alice.cancel(kept)
    kept.result()
    (round,) = rows(alice, ENDED_ROUNDS).values()
    assert [coin.outpoint for coin in round.inputs] == [coins[1]]
    assert_settled(alice, 30_000)


def test_one_refresh_reserves_its_coin_once_and_files_its_commitment_once(
    world, alice, monkeypatch
):
    def counted(self, turn, message, receive=VtxoActor.receive):
        heard.append(type(message))
        return receive(self, turn, message)

    def noted(turn, expected, file=watches.file):
        filed.append(expected.txid)
        file(turn, expected)

    coins, heard, filed = alice.grant(10_000), [], []
    monkeypatch.setattr(VtxoActor, "receive", counted)
    monkeypatch.setattr(watches, "file", noted)
    txid = alice.refresh(coins).result().txid
    world.chain.mine(6)
    assert world.run_until(lambda: not phases(alice))
    assert (heard.count(ReserveForfeit), filed.count(txid)) == (1, 1)
    assert_settled(alice, 10_000)
