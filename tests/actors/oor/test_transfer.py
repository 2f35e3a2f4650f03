import itertools

import pytest

from arknode import KeyConflict, OperationFailed, Refused
from arknode.adapters.transport import Reply
from arknode.messages.transfer import (
    Completed,
    Finalized,
    NotTaken,
    Prepared,
    Session,
    Submitting,
    transfer_address,
)
from arknode.sim.transport import Delivery, Fault
from arknode.storage.transfers import ENDED_TRANSFERS, OPEN_TRANSFERS
from tests.books import DAY, assert_at_rest, crash_at_every_commit, retried
from tests.probes import kinds, losing, requests
from tests.scenes import twin_of

SUBMIT, FINALIZE = "/v1/tx/submit", "/v1/tx/finalize"
VAGUE = b'{"code": 3, "message": "no"}'
FLOWS = {
    "send": lambda node, to, key: node.send(to, 1_000, key=key).result(),
    "in_round": lambda node, to, key: node.send(to, 1_000, key=key, in_round=True).result(),
    "commit": lambda node, to, key: node.commit(node.prepare(to, 1_000, key=key)).result(),
    "abort": lambda node, to, key: node.abort(node.prepare(to, 1_000, key=key)).wait(),
}


class Till:
    """Runs a flow again and again on one wallet, and checks that each run pays once."""

    def __init__(self, world, name):
        self.world, self.name, self.runs = world, name, 0
        self.payer, self.payee = world.wallet("payer", batch_size=1), world.wallet("payee")
        self.payer.grant(1_000_000)
        self.to = self.payee.address()

    def pay(self, node):
        self.runs += 1
        return retried(lambda: FLOWS[self.name](node, self.to, f"run-{self.runs}"))

    def check(self, node, movement):
        self.world.settle()
        paid = 0 if self.name == "abort" else self.runs
        assert movement.status == ("successful" if paid else "cancelled")
        assert node.balance().spendable == 1_000_000 - 1_000 * paid
        assert len(node.history(kind="send")) == self.runs
        assert_at_rest(node)

    def check_payee(self):
        self.payee.sync()
        paid = 0 if self.name == "abort" else self.runs
        assert (self.payee.balance().total, kinds(self.payee)) == (
            1_000 * paid,
            (["received", "settled"] if self.name == "in_round" else ["received"]) * paid,
        )


@pytest.mark.rule("O3", "O4", "O5", "W4", "FF6", "FF7", "G2")
@pytest.mark.parametrize("name", FLOWS)
def test_restart_after_every_commit_pays_once(world, name):
    world.operator.configure(ban_threshold=0)
    till = Till(world, name)
    assert crash_at_every_commit(lambda: till.payer, till.pay, till.check) >= 4
    till.check_payee()


@pytest.mark.rule("O4", "FF6")
@pytest.mark.parametrize("name", ["send", "in_round", "commit"])
@pytest.mark.parametrize("fault", [Fault.LOSE, Fault.LOSE_REPLY, Fault.REPEAT])
def test_any_one_call_may_be_lost_or_repeated(world, name, fault):
    world.operator.configure(ban_threshold=0)
    till = Till(world, name)
    for target in itertools.count():
        calls = itertools.count()

        def spoil(request, calls=calls, target=target):
            ours = not isinstance(request, Delivery) and request.path.startswith("/v1/")
            return fault if ours and next(calls) == target else None

        till.payer.process.intercept = spoil
        till.check(till.payer, till.pay(till.payer))
        if next(calls) <= target:
            break
    assert target >= 2
    till.check_payee()


@pytest.mark.rule("O1", "O2", "O5")
def test_prepared_payment_is_silent_and_keeps_its_outputs(world, alice, bob):
    alice.grant(10_000)
    to = bob.address()
    planned = alice.prepare(to, 1_000, dry_run=True)
    prepared = alice.prepare(to, 1_000, key="k")
    assert prepared.outputs == planned.outputs == (f"{prepared.txid}:0", f"{prepared.txid}:1")
    alice.process.restart()
    alice.process.env.signer.sign = lambda *_: pytest.fail("it signed")
    world.advance(2 * 3600)
    alice.grant(1_000)  # Selection would now take this one.
    with alice.process.store.read() as view:
        assert OPEN_TRANSFERS.need(view, prepared.txid).phase == Prepared()
    assert (requests(alice)[SUBMIT], alice.balance().pending) == (0, 10_000)
    assert alice.prepare(to, 1_000, key="k").outputs == planned.outputs

    alice.process.restart()
    assert alice.commit(alice.operation(key="k")).result().outputs == planned.outputs
    bob.sync()
    assert [coin.outpoint for coin in bob.vtxos()] == [planned.outputs[0]]


@pytest.mark.rule("O3")
def test_commit_and_abort_repeat_but_exclude_each_other(alice, bob):
    alice.grant(10_000)
    aborted = alice.abort(alice.prepare(bob.address(), 1_000))
    assert alice.abort(aborted).status == "cancelled"
    committed = alice.commit(alice.prepare(bob.address(), 1_000))  # The same transaction again.
    for late in (lambda: alice.commit(aborted), lambda: alice.abort(committed)):
        with pytest.raises(Refused) as refusal:
            late()
        assert refusal.value.code == "too_late"
    alice.commit(committed).result()
    assert alice.commit(committed).status == "successful"
    assert (requests(alice)[SUBMIT], alice.balance().spendable) == (1, 9_000)


@pytest.mark.rule("O6")
def test_open_transfer_cannot_serve_a_second_operation(alice, bob):
    alice.grant(10_000)
    txid = alice.prepare(bob.address(), 1_000, key="first").txid
    with alice.process.store.read() as view:
        plan = OPEN_TRANSFERS.need(view, txid).plan
    with pytest.raises(KeyConflict):
        alice.process.ask(transfer_address(txid), Session("other", plan, Submitting()))


@pytest.mark.rule("O7")
def test_finished_transfer_is_read_without_an_actor_and_drops_late_news(alice, bob):
    alice.grant(10_000)
    sent = alice.send(bob.address(), 1_000, key="k").result()
    alice.process.restart()
    for late in (Finalized(), NotTaken(())):
        alice.process.ask(transfer_address(sent.txid), late)
    with alice.process.store.read() as view:
        assert OPEN_TRANSFERS.is_empty(view)
        assert ENDED_TRANSFERS.need(view, sent.txid).phase == Completed()
    assert alice.operation(key="k").movement == sent
    assert [(paid.address, paid.amount) for paid in sent.payments] == [(bob.address(), 1_000)]


@pytest.mark.rule("O4")
@pytest.mark.parametrize("spoiled", ["ark", "checkpoint"])
@pytest.mark.parametrize("how", ["bad", "missing"])
def test_checkpoints_are_not_signed_without_good_cosignatures(world, alice, bob, how, spoiled):
    alice.grant(10_000)
    setattr(world.operator.faults, f"{how}_{spoiled}_signature", True)
    payment = alice.send(bob.address(), 1_000)
    world.run(600)
    assert (payment.status, payment.movement.problem.code) == ("pending", f"{how}_signature")
    assert (requests(alice)[FINALIZE], alice.balance().pending) == (0, 10_000)
    world.operator.faults.clear()
    payment.result()
    assert_at_rest(alice)


@pytest.mark.rule("O4")
def test_finalizing_repeats_the_same_bytes_and_never_releases(world, alice, bob):
    alice.grant(10_000)
    bodies = []

    def lose(request):
        if request.path == FINALIZE:
            bodies.append(request.body)
            return Reply(500, b'{"code": 3, "message": "no"}')
        return None

    alice.process.intercept = lose
    payment = alice.send(bob.address(), 1_000)
    world.run(100)
    alice.process.restart()
    world.run(900)
    assert (len(bodies) > 20, len(set(bodies)), payment.status) == (True, 1, "pending")
    assert payment.movement.waiting_for == "the operator to finalize the payment"
    alice.process.intercept = None
    payment.result()


@pytest.mark.rule("O4", "FF6")
@pytest.mark.parametrize("lost", [SUBMIT, FINALIZE])
def test_lagging_indexer_never_makes_a_taken_payment_fail(world, alice, bob, lost):
    alice.grant(10_000)
    world.operator.faults.indexer_lag = 1_800
    alice.process.intercept = losing(lost, Fault.LOSE_REPLY, times=1)
    alice.send(bob.address(), 1_000).result()
    alice.sync()
    bob.sync()
    assert (alice.balance().total, bob.balance().total) == (9_000, 1_000)
    assert kinds(alice) == ["received", "settled", "sent"]


@pytest.mark.rule("O4")
def test_vague_refusals_free_the_coins_only_after_many_minutes(world, alice, bob):
    alice.grant(10_000)
    alice.process.intercept = losing(SUBMIT, Reply(400, VAGUE))
    payment = alice.send(bob.address(), 1_000)
    world.run(500)
    assert alice.balance().pending == 10_000
    with pytest.raises(OperationFailed, match="the operator refused: no"):
        payment.result()
    assert_at_rest(alice)


@pytest.mark.rule("O4", "O6")
def test_ban_fails_the_payment_frees_its_coins_and_keeps_its_key(world, alice, bob):
    world.operator.configure(ban_threshold=1)
    alice.grant(10_000)
    alice.process.intercept = losing("/submitNonces", Fault.LOSE)
    with pytest.raises(OperationFailed):
        alice.refresh(all=True).result()
    with pytest.raises(OperationFailed) as failure:
        alice.send(bob.address(), 1_000, key="k").result()
    assert failure.value.code == "vtxo_banned"
    assert_at_rest(alice)
    world.advance(400)
    assert alice.send(bob.address(), 1_000, key="k").status == "failed"
    alice.send(bob.address(), 1_000, key="another").result()


def test_payment_is_built_afresh_when_the_terms_change_under_it(world, alice, bob):
    alice.grant(10_000)
    payment = alice.send(bob.address(), 1_000, key="k")
    first = payment.txid
    world.operator.configure(checkpoint_delay=172_544)
    assert payment.result().txid != first
    bob.sync()
    assert (alice.balance().spendable, bob.balance().spendable) == (9_000, 1_000)
    assert_at_rest(alice)


@pytest.mark.rule("O2")
@pytest.mark.parametrize("change", [{"exit_delay": 43_008}, {"checkpoint_delay": 172_544}])
def test_prepared_payment_keeps_its_outputs_or_fails_when_terms_change(world, alice, bob, change):
    alice.grant(10_000)
    prepared = alice.prepare(bob.address(), 1_000)
    outputs = prepared.outputs
    world.operator.configure(**change)
    ended = alice.commit(prepared).wait()
    assert ended.status == ("successful" if "exit_delay" in change else "failed")
    assert ended.outputs == outputs
    assert_at_rest(alice)


def test_coin_spent_by_a_twin_fails_one_payment_and_not_the_next(world, alice, bob):
    (first,) = alice.grant(10_000)
    world.advance(DAY)
    alice.grant(20_000)
    twin = twin_of(world, alice)
    alice.process.intercept = lambda x: Fault.LOSE if isinstance(x, Delivery) else None
    twin.send(bob.address(), all=True, vtxos=[first]).result()
    with pytest.raises(OperationFailed, match="spent elsewhere"):
        alice.send(bob.address(), 1_000).result()
    alice.send(bob.address(), 1_000).result()
    alice.sync()
    assert alice.balance().total == 19_000
    assert_at_rest(alice)


@pytest.mark.rule("O4", "FF6")
def test_payment_given_up_on_turns_successful_if_the_operator_did_take_it(world, alice, bob):
    alice.grant(10_000)
    world.operator.faults.indexer_lag = 3_600
    lose, refuse = losing(SUBMIT, Fault.LOSE_REPLY, 1), losing(SUBMIT, Reply(400, VAGUE))
    alice.process.intercept = lambda request: lose(request) or refuse(request)
    world.operator.faults.silent_subscriptions = True
    payment = alice.send(bob.address(), 1_000, key="k")
    assert world.run_until(lambda: payment.status == "failed", 3_000)

    world.operator.faults.clear()
    alice.sync()
    bob.sync()
    assert (alice.balance().total, bob.balance().total) == (9_000, 1_000)
    assert [(m.id, m.status) for m in alice.history(kind="send")] == [(payment.id, "successful")]
    assert alice.send(bob.address(), 1_000, key="k").result().id == payment.id
    assert_at_rest(alice)
