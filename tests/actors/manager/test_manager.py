import pytest

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.runtime.turn import Turn
from arknode.actors.vtxo.actor import VtxoActor
from arknode.messages.errors import FundsLocked, InsufficientFunds
from arknode.messages.vtxo import MANAGER, Admit, Relay, ReserveSpend, Tick, vtxo_address
from arknode.storage.coins import ENDED_VTXOS, VTXOS
from arknode.storage.runtime import HEALTH, TIMERS
from tests.actors.round.scenes import AMOUNT, REGISTER, assert_settled, calls, expire, relay
from tests.actors.vtxo.coins import vtxo
from tests.books import DAY
from tests.probes import rows, warnings


@pytest.fixture
def turns(monkeypatch):
    """Every turn of a VTXO actor, as its outpoint. Those in `turns.broken` crash."""

    class Turns(list):
        broken = ()

    seen = Turns()

    def spy(self, turn, message, receive=VtxoActor.receive):
        seen.append(turn.key)
        reply = receive(self, turn, message)
        if turn.key in seen.broken:
            raise OSError("broken")
        return reply

    monkeypatch.setattr(VtxoActor, "receive", spy)
    return seen


@pytest.mark.rule("A9", "W6")
def test_crashing_vtxo_restarts_alone_and_then_escalates(world, alice, turns):
    sick, well = alice.grant(10_000, 20_000)
    before, turns.broken = rows(alice, VTXOS)[sick], (sick,)
    movement = alice.refresh(all=True).result()
    assert (movement.inputs, movement.skipped[sick].code) == ((well,), "actor_failed")
    assert {at: health.restarts for at, health in rows(alice, HEALTH).items()} == {
        f"vtxo/{sick}": 1
    }
    assert (rows(alice, VTXOS)[sick], warnings(alice)) == (before, [])

    alice.process.dispatcher.submit(vtxo_address(sick), Tick(), wants_reply=False)
    world.run(4)
    assert rows(alice, HEALTH)[f"vtxo/{sick}"].escalations == 1
    assert [e.outpoints for e in alice.events() if e.code == "actor_failed"] == [(sick,)]
    turns.broken = ()
    assert alice.refresh([sick]).result().outcome == "complete"
    assert_settled(alice, 30_000)


@pytest.mark.rule("V4")
def test_vtxo_whose_wake_up_was_lost_to_crashes_is_woken_again(world, alice, turns):
    world.expect_dead_letters("vtxo/*")
    turns.broken = alice.grant(AMOUNT)
    world.advance(6.5 * DAY)
    world.run(60)
    turns.broken = ()
    world.run(BLOCK)
    assert alice.history(kind="refresh", status="successful")


@pytest.mark.rule("V9", "V11")
@pytest.mark.parametrize("automatic", [False, True])
def test_rounds_and_vtxos_speak_only_through_the_manager(world, alice, automatic, monkeypatch):
    (coin,), talk = alice.grant(AMOUNT), set()
    for verb in ("tell", "call"):

        def spy(turn, to, message, send=getattr(Turn, verb)):  # noqa: B008
            talk.add((turn.address, to, type(message).__name__))
            return send(turn, to, message)

        monkeypatch.setattr(Turn, verb, spy)
    if automatic:
        world.advance(6.5 * DAY)
        assert alice.vtxos()[0].state == "pending_forfeit"
        assert alice.history(kind="refresh") == []
    else:
        operation = alice.refresh([coin])
        assert (alice.vtxos()[0].holder, calls(alice, REGISTER)) == (operation.id, 0)
    world.run(5)
    heard = {(sender, name) for sender, to, name in talk if to == vtxo_address(coin)}
    assert {sender for sender, _ in heard} == {MANAGER}
    assert {name for _, name in heard} >= {"ReserveForfeit", "ForfeitRequest", "ForfeitConfirmed"}
    said = {(to, name) for sender, to, name in talk if sender == vtxo_address(coin)}
    assert said == ({(MANAGER, "RefreshWanted")} if automatic else set())


@pytest.mark.rule("V1", "R11")
def test_forfeited_vtxo_has_no_actor_and_no_timer(alice):
    (coin,) = alice.grant(AMOUNT)
    alice.refresh([coin]).result()
    assert coin in rows(alice, ENDED_VTXOS)
    assert coin not in rows(alice, VTXOS)
    assert not [name for name in rows(alice, TIMERS) if coin in name]


@pytest.mark.rule("V10")
def test_set_is_reserved_whole_or_not_at_all(alice, bob):
    free, taken = alice.grant(10_000, 20_000)
    relay(alice, taken, ReserveSpend("rival"))
    with pytest.raises(FundsLocked):
        alice.process.ask(MANAGER, Relay(tuple((at, ReserveSpend("me")) for at in (free, taken))))
    assert alice.balance().spendable == 10_000
    with pytest.raises(FundsLocked):
        alice.send(bob.address(), 20_000, vtxos=[taken])
    with pytest.raises(InsufficientFunds):
        alice.send(bob.address(), 30_001)


@pytest.mark.rule("V12")
def test_start_frees_only_the_coins_whose_holder_does_not_exist(world, alice):
    orphan, busy = alice.grant(10_000, 20_000)
    relay(alice, orphan, ReserveSpend("nobody"))
    operation = alice.refresh([busy])
    alice.process.restart()
    alice.process.commit()
    assert {coin.outpoint: coin.holder for coin in alice.vtxos()} == {
        orphan: "",
        busy: operation.id,
    }


@pytest.mark.rule("V12")
def test_neither_a_start_nor_a_block_wakes_an_idle_vtxo(world, alice, turns):
    alice.grant(10_000, 20_000)
    turns.clear()
    alice.process.restart()
    world.chain.mine(3)
    alice.sync()
    assert turns == []


@pytest.mark.rule("V3", "V2")
@pytest.mark.parametrize(
    ("changes", "code"),
    [({"expires_at": 0}, "expiry_unknown"), ({"lifetime": DAY}, "short_batches")],
)
def test_odd_expiry_is_flagged(alice, changes, code):
    coin = vtxo(**changes)
    relay(alice, coin.outpoint, Admit(coin))
    assert warnings(alice) == [code]


@pytest.mark.rule("R4", "V5")
@pytest.mark.parametrize("first", ["the user", "the coin", "the automatic round"])
def test_manual_and_automatic_refresh_give_one_forfeit_and_one_output(world, alice, first):
    (coin,) = alice.grant(AMOUNT)
    world.operator.configure(min_intents=2)
    if first == "the user":
        world.advance(alice.vtxos()[0].expires_at - DAY - world.now - 1)
    else:
        world.advance(6.5 * DAY)
        world.run(1 if first == "the automatic round" else 0)
    movement = alice.refresh([coin]).result()
    world.run(60)
    assert movement.automatic == (first == "the automatic round")
    assert [m.id for m in alice.history(kind="refresh")] == [movement.id]
    assert (len(world.operator.records.forfeits), len(alice.vtxos())) == (1, 1)
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("R7")
def test_coins_that_fall_due_within_half_a_second_share_a_refresh(world, alice):
    coins = alice.grant(10_000, 20_000)
    world.advance(6.5 * DAY)
    world.run(0.45)
    assert alice.history(kind="refresh") == []
    world.run(0.1)
    (movement,) = alice.history(kind="refresh")
    assert sorted(movement.inputs) == sorted(coins)


@pytest.mark.rule("V13", "V4")
@pytest.mark.parametrize("answers", [True, False])
def test_coin_found_critical_tries_to_refresh_before_it_asks_to_exit(
    world, alice, answers, monkeypatch
):
    wanted = []

    def spy(self, turn, message, receive=VtxoActor.receive):
        reply = receive(self, turn, message)
        wanted.append(self.label(turn.state))
        return reply

    alice.grant(AMOUNT)
    monkeypatch.setattr(VtxoActor, "receive", spy)
    expire(world, alice, 6.9)
    if not answers:
        world.operator.stop()
    world.run(5)
    (refresh,) = alice.history(kind="refresh")
    assert refresh.status == ("successful" if answers else "failed")
    world.run(2_400)  # Of the 2.5 hours that it has left.
    assert "UnilateralExit" not in wanted
    world.run(1_200)
    assert ("UnilateralExit" in wanted) != answers


@pytest.mark.rule("FF14")
@pytest.mark.parametrize("sweep", [False, True])
def test_expired_coin_shows_as_recoverable_pays_nobody_and_is_reclaimed(world, bob, sweep):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    world.operator.configure(sweep=sweep)
    (coin,) = alice.grant(AMOUNT)
    expire(world, alice)
    alice.sync()
    assert world.operator.records.vtxos[coin].swept == sweep
    assert (alice.balance().recoverable, alice.vtxos()[0].state) == (AMOUNT, "expired")
    with pytest.raises((InsufficientFunds, FundsLocked)):
        alice.send(bob.address(), 1_000)
    alice.refresh().result()
    assert (alice.balance().spendable, len(world.operator.records.forfeits)) == (AMOUNT, 0)
