"""Rounds that outlive their inputs or the chain source, and effects that run out of order."""

import pytest

from arknode.actors.round.effects import handlers
from arknode.actors.rules.pacing import next_attempt_at
from arknode.messages.errors import Refused
from arknode.messages.round import HangUp, Listen, Register
from arknode.messages.round_state import Acked, Assembling
from arknode.sim.transport import Fault
from arknode.storage.rounds import OPEN_ROUNDS
from tests.actors.exit.scenes import finish, strand
from tests.actors.round.scenes import (
    AMOUNT,
    REGISTER,
    boarded_then_reorged,
    calls,
    prepare,
    run_to,
    spoil,
    withheld,
)
from tests.books import DAY, assert_at_rest, assert_audited, outside_address
from tests.probes import rows

EVENTS = "/v1/batch/events"


@pytest.mark.rule("R10", "V8")
def test_round_whose_only_coin_has_exited_ends_without_the_operator(world, alice):
    operation = withheld(world, alice, "refresh")
    world.operator.stop()
    strand(world, alice)
    exit = alice.exit(all=True)
    world.chain.auto_mine = True
    world.run(5)
    world.advance(DAY + 600)
    alice.sync()
    assert exit.result().status == "successful"
    finish(world, alice, delay=0)
    assert (operation.status, operation.movement.problem.code) == ("failed", "inputs_gone")


@pytest.mark.rule("FF19")
def test_board_whose_deposit_stays_away_fails_and_is_still_adopted_if_it_returns(world, alice):
    operation, deposit, commitment = boarded_then_reorged(world, alice)
    world.run(100)
    world.chain.mine(6)
    alice.sync()
    assert (operation.status, operation.movement.problem.code) == ("failed", "dropped")
    assert alice.balance().total == 0
    assert_at_rest(alice)
    assert_audited(alice)

    world.operator.stop()
    world.chain.broadcast(deposit)
    world.chain.broadcast(commitment)
    world.chain.mine(7)
    alice.sync()
    alice.sync()
    assert operation.status == "successful"
    assert alice.balance().total == alice.balance().spendable == AMOUNT
    assert_at_rest(alice)
    assert_audited(alice)


@pytest.mark.rule("R10")
def test_attempts_thin_out_however_often_the_user_syncs(world, alice, monkeypatch):
    assert next_attempt_at(0, 15) == 0
    assert next_attempt_at(0, 43) > 365 * DAY
    monkeypatch.setattr("arknode.actors.rules.pacing.PROMPT_ATTEMPTS", 2)
    operation = withheld(world, alice, "refresh", attempts=2)
    for _ in range(3):
        alice.sync()
    assert [len(round.attempts) for round in rows(alice, OPEN_ROUNDS).values()] == [2]
    assert "consider an exit" in operation.movement.problem.message
    world.operator.faults.clear()
    world.advance(3600)
    assert operation.result().status == "successful"


@pytest.mark.parametrize(("phase", "seconds"), [(Assembling, 20), (Acked, 2)])
def test_leave_outlasts_a_chain_source_that_is_briefly_away(world, alice, phase, seconds):
    operation = prepare(alice, "leave")()
    if phase is Acked:
        run_to(world, alice, phase)
    back = world.now + seconds
    alice.process.intercept = lambda seen: (
        Fault.LOSE if world.now < back and not seen.path.startswith("/v1/") else None
    )
    assert operation.result().status == "successful"
    assert calls(alice, REGISTER) == 1


def test_stream_is_kept_when_a_batch_lacks_acknowledgements(world, alice):
    start = prepare(alice, "refresh")
    lost = spoil(alice, "/v1/batch/ack", Fault.LOSE, times=3)
    assert start().result().status == "successful"
    assert (len(lost), calls(alice, EVENTS)) == (3, 1)


def test_overtaken_effects_open_register_and_delete_nothing(world, alice):
    prepare(alice, "refresh")()
    (round,) = rows(alice, OPEN_ROUNDS).values()
    alice.process.effects.clear()
    table, heard = handlers(alice.process.env), []

    def run(effect):
        table[type(effect)](effect, heard.append)
        alice.process.listen()

    run(HangUp("r", 1))
    run(Listen("r", 1, (), True))
    with pytest.raises(Refused, match="session is gone"):
        run(Register("r", 1, round.inputs, round.outputs, ""))
    run(Listen("r", 3, (), True))
    run(Listen("r", 2, (), True))
    run(HangUp("r", 2, round.inputs))
    alice.process.listen()
    assert [news.session for news in heard] == [3]
    assert calls(alice, REGISTER) == calls(alice, "/v1/batch/deleteIntent") == 0


@pytest.mark.rule("R10", "FF16")
def test_board_whose_deposit_another_wallet_spends_fails_and_stops_counting_it(world, alice):
    operation = withheld(world, alice, "board")
    alice.process.kill()
    world.operator.faults.clear()
    twin = world.wallet("twin", mnemonic=alice.mnemonic())
    twin.sync()
    twin.board().result()
    twin.leave(outside_address(), all=True).result()
    twin.close()
    alice.process.start()
    assert world.run_until(lambda: operation.status == "failed")
    alice.sync()
    assert alice.balance().total == 0
    assert_at_rest(alice)
