"""The simulator can fail: each bug is planted from outside the source, and must be caught."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from arknode.actors.books import ledger
from arknode.actors.fraud.actor import FraudWatch
from arknode.actors.round import batch, checks, endings
from arknode.actors.round.machine import MACHINE
from arknode.actors.runtime.delivery import Delivery
from arknode.actors.runtime.dispatcher import Dispatcher
from arknode.actors.scanner import blocks
from arknode.actors.wallet import deposits
from arknode.adapters import signer
from arknode.messages.errors import Unreachable
from arknode.messages.fraud import Inspected
from arknode.messages.round import SendForfeits
from arknode.messages.round_state import Withdrawing
from arknode.protocol import assets, musig
from arknode.protocol.branch import Branch
from arknode.sim.schedule import Ending
from arknode.sim.simulate import play, shrink
from tests.sim.stories import story

pytestmark = pytest.mark.usefixtures("steady_steps")


def release_after_the_point_of_no_return(patch):
    def give_up(round, facts, problem, **_):
        return endings.withdraw(replace(round, problem=problem, retry=False, attempts=()), facts)

    patch(batch, "abort", give_up)
    # The machine would refuse a move that it does not declare.
    patch(MACHINE, "moves", {pair: {**to, Withdrawing: ""} for pair, to in MACHINE.moves.items()})


def no_output_dedup(patch):
    numbers = itertools.count()
    patch(deposits, "receipt_id", lambda outpoint: f"{next(numbers):016x}")
    patch(deposits, "_listed", lambda turn, output, policy: deposits._arrived(turn, output))


def effect_before_its_commit(patch):
    commit, close, committing = Dispatcher._commit, Delivery.close, []

    def note(dispatcher, *args, **options):
        committing[:] = [dispatcher]
        return commit(dispatcher, *args, **options)

    def send_early(delivery):
        for job in delivery.batch.jobs:
            if isinstance(job.effect, SendForfeits):
                committing[0].outbox._run(job)
        close(delivery)

    patch(Dispatcher, "_commit", note)
    patch(Delivery, "close", send_early)


def key_kept_only_in_memory(patch):
    keys, start = {}, Dispatcher.start
    patch(ledger, "bind", lambda turn, key, request, action: keys.update({key: action}))
    patch(ledger, "bound_to", lambda view, key, request: keys.get(key) if key else None)
    patch(Dispatcher, "start", lambda dispatcher: keys.clear() or start(dispatcher))


def unchecked_tree_signatures(patch):
    def signed(branch, signatures):
        return tuple(s.tx.with_witnesses([(signatures[s.tx.txid],)]) for s in branch.steps)

    patch(Branch, "signed", signed)


def cursor_not_advanced(patch):
    patch(blocks, "_check", lambda turn, block: None)


def nonce_reuse(patch):
    first = []

    def generate(*args):
        first.append(args)
        return musig.Nonce.generate(*first[0])

    stale = {**vars(musig), "Nonce": SimpleNamespace(generate=generate)}
    patch(signer, "musig", SimpleNamespace(**stale))


def secret_in_a_message(patch):
    def sign(self, key, digest, key_path=False):
        raise Unreachable(f"cannot sign with {self._secret(key).hex()}")

    patch(signer.SeedSigner, "_sign", sign)


def fee_left_out_of_history(patch):
    finish = ledger.finish
    patch(ledger, "finish", lambda turn, action: finish(turn, replace(action, fee=0)))


def blind_fraud_watch(patch):
    receive = FraudWatch.receive

    def see_nothing(actor, turn, message):
        if isinstance(message, Inspected):
            message = replace(message, moved=())
        return receive(actor, turn, message)

    patch(FraudWatch, "receive", see_nothing)


def assets_burnt_in_a_refresh(patch):
    packet_output, output_assets = assets.packet_output, checks.output_assets
    carried = {}

    def burn(groups):
        carried.update({group.asset_id: group.inputs[0].amount for group in groups})
        return packet_output([replace(group, outputs=()) for group in groups])

    patch(assets, "packet_output", burn)
    patch(checks, "output_assets", lambda tx, vout: output_assets(tx, vout) or carried)


BUGS = [
    (release_after_the_point_of_no_return, "withhold refresh_all wait send", "promised_twice"),
    (no_output_dedup, "restart", "audit"),
    (effect_before_its_commit, "refresh_all wait", "forfeit_before_store"),
    (key_kept_only_in_memory, "send wait restart repeat wait", "paid_once"),
    (unchecked_tree_signatures, "spoil_tree refresh_all wait", "forfeit_before_store"),
    (cursor_not_advanced, "deposit", "liveness"),
    (nonce_reuse, "refresh_all wait sync refresh_all wait", "nonce_reuse"),
    (secret_in_a_message, "send wait", "secret_leaked"),
    (fee_left_out_of_history, "charge sync refresh_all wait", "fees"),
    (blind_fraud_watch, "pay_other wait", "exit"),
    (assets_burnt_in_a_refresh, "charge_nothing asset_coin wait sync refresh_carriers", "assets"),
]


@pytest.mark.parametrize(("bug", "steps", "invariant"), BUGS, ids=[b[0].__name__ for b in BUGS])
def test_a_planted_bug_is_caught_where_the_real_code_passes(monkeypatch, bug, steps, invariant):
    schedule = story(steps, Ending.FRAUD if invariant == "exit" else Ending.SETTLE)
    assert play(schedule).violation is None
    bug(monkeypatch.setattr)
    caught = play(schedule).violation
    assert caught and caught.invariant == invariant, caught


def test_shrinking_keeps_only_the_steps_that_matter(monkeypatch):
    unchecked_tree_signatures(monkeypatch.setattr)
    failed = play(story("deposit spoil_tree refresh_all wait send"))
    shrunk = shrink(failed)
    assert shrunk.violation.invariant == failed.violation.invariant
    kinds = [step.kind for step in shrunk.schedule.steps]
    assert kinds in (["spoil_tree", "refresh_all"], ["spoil_tree", "refresh_all", "wait"])
    assert play(shrunk.schedule).digest == shrunk.digest
