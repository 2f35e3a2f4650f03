"""Every flow, a turn to a commit, audited at each one: the owners found are those in `GAPS`.

A crash leaves exactly what the last commit stored. Each flow's own tests restart there.
"""

import pytest

from arknode.audit import audit
from tests.actors.onchain.scenes import WORDS, fund_key, paper_key
from tests.books import DAY, outside_address

TO = outside_address()
FLOWS = {}


def flow(function):
    FLOWS[function.__name__.replace("_", "-")] = function


def simple(name, start):
    def run(world, node):
        node.grant(50_000)
        if name in ("spend-onchain", "payout"):
            node.deposit(50_000, onchain=True)
        yield
        start(node).result()

    FLOWS[name] = run


simple("refresh", lambda node: node.refresh(all=True))
simple("leave", lambda node: node.leave(TO, all=True))
simple("send", lambda node: node.send(node.address(), 1_000))
simple("send-in-round", lambda node: node.send(node.address(), 1_000, in_round=True))
simple("prepare-commit", lambda node: node.commit(node.prepare(node.address(), 1_000)))
simple("offboard", lambda node: node.offboard(TO, all=True))
simple("send-onchain", lambda node: node.send_onchain(TO, 9_000))
simple("spend-onchain", lambda node: node.spend_onchain(TO, 9_000))
simple("payout", lambda node: node.queue_payment(TO, 9_000))


@flow
def board(world, node):
    yield
    node.deposit(50_000)
    node.board().result()


@flow
def prepare_abort(world, node):
    node.grant(50_000)
    yield
    assert node.abort(node.prepare(node.address(), 1_000)).status == "cancelled"


@flow
def receive(world, node):
    payer = world.wallet("bob")
    payer.grant(50_000)
    yield
    payer.send(node.address(), 1_000).result()
    node.sync()
    assert node.balance().total == 1_000


@flow
def exit(world, node):
    node.grant(50_000)
    node.deposit(50_000, onchain=True)
    yield
    operation = node.exit(all=True)
    world.run(5)
    world.advance(DAY + 600)
    operation.result()


@flow
def sweep(world, node):
    node.deposit(50_000)
    world.advance(91 * DAY)
    node.sync()
    yield
    node.sweep().result()


@flow
def return_deposit(world, node):
    deposit = node.deposit(50_000)
    yield
    node.return_deposit(deposit, TO).result()


@flow
def rotate(world, node):
    node.grant(50_000)
    node.deposit(50_000, onchain=True)
    yield
    node.rotate()
    world.chain.mine(20)
    node.sync()
    world.run(5)
    assert len(node.history(kind="forward", status="successful")) == 2


@flow
def import_key(world, node):
    fund_key(node, paper_key(), 20_000)
    yield
    node.import_key(paper_key()).result()


def twin(world):
    other = world.wallet("twin", mnemonic=WORDS)
    other.restore()
    other.grant(50_000)
    return other


@flow
def import_vtxos(world, node):
    node.process.kill()
    package = twin(world).export_vtxos()
    world.operator.stop()
    node.process.start()
    yield
    node.import_vtxos(package).result()


@flow
def restore(world, node):
    node.process.kill()
    other = twin(world)
    other.send(other.receive(), 1_000).result()
    node.process.start()
    yield
    node.restore()
    assert node.balance().total == 50_000


# A gap is "kind stage: owner". A flow with none books its coins in one commit.
GAPS = {
    "board": {"board committed: round", "board locked: round", "board submitted: round"},
    "exit": {"exit locked: exit", "exit submitted: exit"},
    "import-key": {
        "import committed: onchain",
        "import submitted: onchain",
        "sweep committed: onchain",
    },
    "import-vtxos": set(),
    "leave": {"leave committed: round", "leave locked: round", "leave submitted: round"},
    "offboard": {"offboard committed: offboard", "offboard locked: offboard"},
    "payout": {
        "payout committed: onchain",
        "payout locked: scheduler",
        "payout submitted: onchain",
        "spend_onchain committed: onchain",
        "spend_onchain locked: onchain",
    },
    "prepare-abort": {"send prepared: transfer"},
    "prepare-commit": {
        "send committed: transfer",
        "send prepared: transfer",
        "send submitted: transfer",
    },
    "receive": set(),
    "refresh": {"refresh committed: round", "refresh locked: round", "refresh submitted: round"},
    "restore": set(),
    "return-deposit": {
        "board committed: round",
        "board locked: round",
        "board submitted: round",
        "return committed: round",
        "return locked: round",
        "return locked: scheduler",
        "return submitted: round",
    },
    "rotate": {
        "forward committed: onchain",
        "forward committed: round",
        "forward locked: onchain",
        "forward locked: round",
        "forward submitted: round",
    },
    "send": {"send committed: transfer", "send submitted: transfer"},
    "send-in-round": {"send committed: round", "send locked: round", "send submitted: round"},
    "send-onchain": {
        "send_onchain committed: offboard",
        "send_onchain committed: transfer",
        "send_onchain locked: offboard",
        "send_onchain submitted: transfer",
    },
    "spend-onchain": {"spend_onchain committed: onchain", "spend_onchain locked: onchain"},
    "sweep": {"sweep committed: onchain", "sweep locked: onchain"},
}


def test_every_flow_has_its_gaps_listed():
    assert GAPS.keys() == FLOWS.keys()


@pytest.mark.rule("G2")
@pytest.mark.parametrize("name", FLOWS)
def test_every_gap_has_its_owner(world, name):
    words = WORDS if name in ("import-vtxos", "restore") else None
    node = world.wallet("alice", mnemonic=words, batch_size=1)
    steps, gaps, verified, audits = FLOWS[name](world, node), set(), set(), []
    next(steps)

    def inspect():
        with node.process.store.read() as view:
            report = audit(view, verified)
        audits.append(report.unowned + report.problems)
        for owned in report.owners:
            if owned.subject.startswith("operation"):
                gaps.add(f"{owned.state}: {owned.owner.partition('/')[0]}")

    node.process.dispatcher.on_commit = inspect
    next(steps, None)
    world.run(1)
    assert set(audits) == {()}
    assert gaps == GAPS[name]
