import pytest

from arknode import Policy
from arknode.actors.runtime.actor import DurableActor
from arknode.devnet.chain import BlockRefused
from arknode.engine.wiring import Extensions
from arknode.messages.fraud import FRAUD, Endangered, Guard
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from arknode.storage.coins import VTXOS
from arknode.storage.fraud import BELOW, CHANGED, TOPS, TURNS, WATCHED
from tests.actors.exit.scenes import FEE_COIN, cheat, finish, mine, pay, publish, strand
from tests.books import DAY
from tests.probes import losing, warned

HOUR = 3_600


def keys_in(node, table):
    with node.process.store.read() as view:
        return list(table.keys(view))


def spend_requests(node):
    requests = node.process.transports[1].requests
    return sum(count for path, count in requests.items() if "/outspend/" in path)


def assert_theft_fails(world, victim, theft):
    finish(world, victim)
    with pytest.raises(BlockRefused, match=r"missing|spent"):
        world.chain.mine_block([theft])
    done = victim.history(kind="exit")[0]
    assert (done.status, done.note) == ("successful", "started by fraud")
    assert victim.balance().onchain == 100_000 + FEE_COIN - done.fee
    return {step.role: step.fee for step in victim.exits(ended=True)[0].steps}


@pytest.mark.rule("X7", "X8")
def test_an_old_state_is_answered_by_the_operators_checkpoint_and_our_payment(world, alice, bob):
    state, theft = cheat(world, alice, bob)
    bob.deposit(FEE_COIN, onchain=True)
    bob.process.restart()
    publish(world, state)
    world.run(60)
    assert [info.phase for info in bob.exits()] == ["waiting_for_delay"]
    assert len(warned(bob, "fraud")) == 1
    fees = assert_theft_fails(world, bob, theft)
    assert (fees["tree"], fees["checkpoint"]) == (0, 0) and fees["ark"] > 0


@pytest.mark.rule("X7", "X8")
def test_with_the_operator_gone_we_publish_the_checkpoint_24_blocks_early(world, alice, bob):
    state, theft = cheat(world, alice, bob)
    strand(world, bob)
    world.chain.auto_mine = True
    publish(world, state)
    world.run(60)
    stolen = theft.inputs[0].outpoint
    world.advance(19.9 * HOUR)
    world.run(60)
    assert bob.pending()[0].waiting_for == "the operator to publish a checkpoint"
    assert world.chain.outspend(stolen) is None

    world.run(0.2 * HOUR)
    assert [info.phase for info in bob.exits()] == ["waiting_for_delay"]
    assert assert_theft_fails(world, bob, theft)["checkpoint"] > 0


@pytest.mark.rule("X7")
def test_an_exit_goes_on_when_the_machine_sleeps_just_as_it_begins(world, alice, bob):
    state, theft = cheat(world, alice, bob)
    strand(world, bob)
    world.chain.auto_mine = True
    publish(world, state)
    while not bob.pending():
        if not (bob.process.commit() or bob.process.work()):
            world.clock.advance(1)
    world.clock.advance(3 * HOUR)
    while bob.process.commit():  # Its timers fire before the chain source has answered.
        pass
    assert [each.status for each in bob.history(kind="exit")] == ["pending"]
    world.advance(17.1 * HOUR)  # Until then it leaves the checkpoint to the operator.
    world.run(60)
    assert_theft_fails(world, bob, theft)


@pytest.mark.rule("X7", "V13")
def test_with_no_fee_coin_it_warns_and_tries_again_only_when_one_comes(world, alice, bob):
    state, theft = cheat(world, alice, bob)
    publish(world, state)
    mine(world, bob, blocks=4)
    assert len(warned(bob, "exit_declined")) == len(bob.history(kind="exit")) == 1
    assert bob.balance().exiting == 0
    bob.deposit(FEE_COIN, onchain=True)
    assert_theft_fails(world, bob, theft)


@pytest.mark.rule("X7", "V8")
def test_every_dependant_exits_reserved_ones_too_and_no_other_coin(world, alice, bob):
    old, _ = alice.grant(100_000, 9_000)
    state = alice.export_exit([old])
    free, held = (alice.send(bob.address(), 30_000).result().outputs[0] for _ in "12")
    (settled,) = bob.grant(20_000)
    bob.prepare(alice.address(), 10_000, vtxos=[held]).wait()
    strand(world, bob)
    publish(world, state)
    bob.sync()
    states = {vtxo.outpoint: vtxo.state for vtxo in bob.vtxos()}
    assert states == {free: "unilateral_exit", held: "unilateral_exit", settled: "live"}


@pytest.mark.rule("X7")
def test_a_stranger_publishing_shared_tree_nodes_is_no_fraud(world, alice, bob):
    paid, *others = alice.grant(100_000, 5_000, 5_000, 5_000)
    alice.send(bob.address(), 100_000, vtxos=[paid]).result()
    bob.sync()
    publish(world, alice.export_exit(others))
    mine(world, bob, blocks=2)
    assert (bob.exits(ended=True), bob.balance().spendable) == ([], 100_000)
    assert keys_in(bob, TOPS) == [paid.txid]


@pytest.mark.rule("X7")
def test_the_operators_sweep_is_no_fraud_and_is_the_only_proof_of_a_swept_coin(world, alice):
    bob = world.wallet("bob", policy=Policy(automatic=False))
    alice.grant(100_000)
    coin = pay(alice, bob, 100_000)
    alice.close()

    def is_swept():
        bob.sync()
        with bob.process.store.read() as view:
            return VTXOS.need(view, coin).vtxo.swept

    world.operator.stop()
    world.advance(8 * DAY)
    assert not is_swept()
    world.operator.start()
    world.advance(600)
    assert is_swept()
    assert (bob.exits(ended=True), warned(bob, "fraud")) == ([], [])
    assert (bob.balance().recoverable, keys_in(bob, WATCHED)) == (100_000, [])


@pytest.mark.rule("X7")
def test_ancestors_are_shared_and_go_with_the_last_coin_that_needs_them(world, alice, bob):
    alice.grant(100_000, 1_000)
    first, second = (pay(alice, bob, 30_000) for _ in "12")
    assert len(keys_in(bob, WATCHED)) == len(bob.export_exit())
    bob.refresh([second]).result()
    bob.sync()
    assert sorted(keys_in(bob, WATCHED)) == sorted(tx.txid for tx in bob.export_exit([first]))
    bob.refresh([first]).result()
    bob.sync()
    assert [keys_in(bob, table) for table in (WATCHED, BELOW, TOPS, TURNS, CHANGED)] == [[]] * 5


@pytest.mark.rule("X7")
def test_work_grows_with_neither_depth_nor_the_number_of_coins(world, alice, bob, monkeypatch):
    alice.grant(100_000)
    for _ in range(8):
        pay(alice, bob, 1_000)
    alice.sync()
    writes = []
    monkeypatch.setattr(type(WATCHED), "put", counting(type(WATCHED).put, WATCHED, writes))
    alice.send(bob.address(), 1_000).result()
    bob.close()
    alice.sync()
    assert len(writes) == 2  # Its checkpoint and itself.

    before = spend_requests(alice)
    mine(world, alice, blocks=3)
    alice.sync()
    assert spend_requests(alice) - before == 3


def counting(method, table, calls):
    def wrapper(self, *args):
        if self is table:
            calls.append(args)
        return method(self, *args)

    return wrapper


@pytest.mark.rule("X7")
def test_with_no_raw_blocks_a_block_allows_so_many_requests_and_every_path_gets_its_turn(
    world, alice, bob, monkeypatch
):
    states = []
    for _ in range(5):
        states.append(alice.export_exit(alice.grant(10_000)))
        pay(alice, bob, 10_000)
    alice.close()
    strand(world, bob)
    monkeypatch.setattr("arknode.actors.fraud.actor.TOPS_PER_BLOCK", 2)
    bob.process.intercept = losing("/raw", Fault.LOSE)
    mine(world, bob)
    before = spend_requests(bob)
    mine(world, bob, blocks=2)
    assert spend_requests(bob) - before == 4
    with bob.process.store.read() as view:
        *_, (_, last_in_line) = TURNS.items(view)
    publish(world, next(state for state in states if state[0].txid == last_in_line))
    bob.sync()
    assert bob.exits() == []
    mine(world, bob, blocks=2)
    assert len(bob.exits()) == 1


def paid_from_many_batches(world, alice, bob, count):
    states = []
    for _ in range(count):
        states.append(alice.export_exit(alice.grant(10_000)))
        pay(alice, bob, 10_000)
    alice.close()
    strand(world, bob)
    mine(world, bob)
    return states


@pytest.mark.rule("X7")
@pytest.mark.parametrize("dialect", ["electrs", "mempool"])
@pytest.mark.parametrize("how", ["mined", "reorged in", "mined while away"])
def test_the_block_that_moves_any_of_many_paths_is_enough(world, alice, bob, dialect, how):
    world.devnet.esplora.dialect = dialect
    states = paid_from_many_batches(world, alice, bob, 5)
    mine(world, bob)
    with bob.process.store.read() as view:
        *_, (_, last_in_line) = TURNS.items(view)
    if how == "reorged in":
        world.chain.reorg(1)
    publish(world, next(state for state in states if state[0].txid == last_in_line))
    if how == "mined while away":
        world.chain.mine(20)
        bob.process.restart()
    bob.sync()
    assert len(bob.exits()) == 1


@pytest.mark.rule("X7")
def test_paths_that_go_unanswered_hide_no_fraud_on_another(world, alice, bob):
    *dark, stolen = paid_from_many_batches(world, alice, bob, 7)
    hidden = [Tx.from_hex(state[0].hex).inputs[0].outpoint.txid for state in dark]

    def refuse(seen):
        is_dark = any(f"{txid}/outspend" in seen.path for txid in hidden)
        return Fault.LOSE if is_dark or seen.path.endswith("/raw") else None

    bob.process.intercept = refuse
    publish(world, stolen)
    bob.sync()
    assert len(bob.exits()) == 1
    assert "chain_incomplete" in [alert.code for alert in bob.health().alerts]
    bob.process.intercept = None
    world.run(31)
    assert "chain_incomplete" not in [alert.code for alert in bob.health().alerts]


class Application(DurableActor):
    kind = "application"

    def __init__(self):
        super().__init__()
        self.heard = []

    def receive(self, turn, message):
        self.heard.append(message)


@pytest.mark.rule("X7")
def test_the_owner_of_a_guarded_coin_is_told_once(world, bob):
    application = Application()
    host = world.wallet("host", extensions=Extensions([application]))
    state = host.export_exit(host.grant(10_000))
    coin = pay(host, bob, 10_000)
    host.process.ask(FRAUD, Guard(coin, application.kind))
    publish(world, state)
    mine(world, host, blocks=2)
    assert application.heard == [Endangered(coin, state[0].txid)]
    host.process.ask(FRAUD, Guard(coin))
    host.sync()
    assert keys_in(host, WATCHED) == []


@pytest.mark.rule("X7")
@pytest.mark.parametrize("inputs", [1, 2])
def test_a_coin_that_cannot_exit_is_seen_to_be_swept_with_its_checkpoint(world, alice, inputs):
    bob = world.wallet("bob", policy=Policy(automatic=False))
    for _ in range(inputs):
        alice.grant(50_000)
    pay(alice, bob, 50_000 * inputs)
    state = bob.export_exit()
    last = Tx.from_hex(state[-1].hex).inputs[-1].outpoint.txid
    by_txid = {each.txid: each for each in state}
    path = [by_txid[last]]
    while path[0].parents:
        path.insert(0, by_txid[path[0].parents[0]])
    alice.close()
    publish(world, path)
    mine(world, bob)
    assert bob.balance().spendable == 50_000 * inputs
    for _ in range(2):
        world.advance(DAY)
    mine(world, bob, blocks=6)
    assert (bob.balance().spendable, bob.balance().recoverable) == (0, 50_000 * inputs)


@pytest.mark.rule("X7")
def test_a_coin_that_cannot_exit_is_seen_to_be_cut_off_by_the_theft(world, alice, bob):
    state, theft = cheat(world, alice, bob)
    strand(world, bob, fee_coins=())
    publish(world, state)
    mine(world, bob)
    world.advance(DAY + HOUR)
    world.chain.mine_block([theft])
    mine(world, bob, blocks=6)
    assert [theft.txid in warning.message for warning in warned(bob, "rival_spend")] == [True]
