"""What a flow gets by declaring itself, shown on one that lives wholly in the tests."""

from dataclasses import replace

import pytest

from arknode.protocol.outpoint import Outpoint
from arknode.sim import simulate, truth
from arknode.sim.plays import Plays, Stake
from arknode.sim.schedule import Ending
from arknode.sim.violation import Violation
from arknode.storage.runtime import STATES
from tests.actors.exit.scenes import FEE_COIN, finish
from tests.flows import escrow
from tests.flows.escrow import FLOW, Closed, Locked, Open, Release

AMOUNT = 40_000
PREIMAGE = b"what only the host knows, so far"
DEAL = escrow.address_of(escrow.hide(PREIMAGE))


@pytest.fixture
def host(world):
    node = world.wallet("host", flows=[FLOW], batch_size=1)
    node.grant(100_000)
    return node


def lock(world, node):
    node.tell(DEAL, Open(AMOUNT))
    assert world.run_until(lambda: isinstance(node.state_of(DEAL), Locked), 600)


def test_it_finishes_whatever_commit_the_node_dies_after(world, host):
    restarts = host.process.restarts
    for commits in range(1, 12):
        digest = escrow.hide(bytes([commits]) * 32)
        for message, phase in ((Open(AMOUNT), Locked), (Release(), Closed)):
            host.process.crash_after(commits, effects_run=commits % 2 == 0)
            host.tell(at := escrow.address_of(digest), message)
            assert world.run_until(lambda: isinstance(host.state_of(at), phase), 600)  # noqa: B023
            assert host.audit().ok
            assert host.balance().spendable == 100_000 - AMOUNT * (phase is Locked)
    assert host.process.restarts - restarts >= 11


def test_the_preimage_is_not_stored_while_it_is_locked(world, host):
    lock(world, host)
    with host.process.store.read() as view:
        assert not any(PREIMAGE in value for _, value in view.scan(b""))


def test_the_dump_draws_it(world, host):
    lock(world, host)
    assert [actor.state for actor in host.dump(kind="escrow").actors] == ["locked"]
    page = host.dump_html()
    assert 'data-kind="escrow"' in page and "locked → releasing" in page


def test_the_audit_runs_its_checks(world, host):
    lock(world, host)
    state = host.state_of(DEAL)
    with host.process.store.write() as txn:
        STATES.put(txn, DEAL, Locked(replace(state.deal, coin=Outpoint.of("ab" * 32, 0))))
    assert [finding.subject for finding in host.audit().unowned] == [DEAL]


def test_its_export_alone_gets_the_money_back_before_the_coin_expires(world, host):
    lock(world, host)
    (coin,) = host.recovery_vtxos()
    package, words = host.export_vtxos([coin.outpoint]), host.mnemonic()
    host.close(wait=False)

    heir = world.wallet("heir", mnemonic=words, flows=[FLOW])
    heir.import_vtxos(package).result()
    heir.deposit(FEE_COIN, onchain=True)
    world.advance(coin.expires_at - world.now - 5 * 3600)
    finish(world, heir)
    assert isinstance(heir.state_of(DEAL), Closed)
    assert heir.balance().onchain > FEE_COIN + AMOUNT - 2_000
    assert heir.audit().ok


def escrow_plays(finishes):
    def deals(run):
        for user in run.users:
            with user.node.process.store.read() as view:
                states = list(escrow.states(view))
            yield from ((user, state) for state in states)

    def release_all(run):
        for user, state in deals(run) if finishes else ():
            run.attempt(user.node.tell, escrow.address_of(state.deal.digest), Release())

    def stakes(run):
        coins = ((user, state.deal) for user, state in deals(run) if state.deal.coin)
        return [Stake(deal.coin, deal.amount, user) for user, deal in coins]

    def judge(run):
        for stake in stakes(run):
            if truth.is_unspent(run, stake.outpoint):
                raise Violation("liveness", f"{stake.outpoint} is still in escrow")

    plays = Plays(FLOW, release_all, stakes, judge)

    @plays.weight(25)
    def open_escrow(run, user, rng):
        at = escrow.address_of(escrow.hide(rng.randbytes(32)))
        user.node.ask(at, Open(rng.randint(5_000, 20_000)))
        return at

    return plays


@pytest.mark.parametrize("number", range(2))
def test_the_simulator_plays_it_among_the_faults_and_asks_its_judge(number):
    plays = [escrow_plays(finishes=True)]
    # Each seed leaves out some kinds of play, and which ones changes as plays are added.
    drawn = (simulate.draw(seed, 15, plays=plays) for seed in range(20))
    fit = [each for each in drawn if [s.kind for s in each.steps].count("open_escrow") > 2]
    # Its terms are only on its disk, so no restore from the words finds an escrow.
    steps = tuple(step for step in fit[number].steps if step.kind != "restore")
    schedule = replace(fit[number], steps=steps, ending=Ending.SETTLE)
    outcome = simulate.play(schedule, plays)
    assert outcome.violation is None
    assert outcome.tally.transitions["escrow", "locked", "releasing"]
    unfinished = simulate.play(schedule, [escrow_plays(finishes=False)])
    assert "still in escrow" in str(unfinished.violation)
