import re
from dataclasses import replace

import pytest

from arknode import InvalidInput, NotFound
from arknode.dump import records, sequence
from arknode.messages import codec
from arknode.messages.wallet import WALLET, Refresh, Submit
from arknode.storage import traces
from tests.books import DAY
from tests.node.dump.scenes import HOSTILE, open_shop, stuck_payment

BATCH = ["registering", "registered", "acked", "nonces_sent", "tree_signed", "signatures_sent"]


def states(trace, address):
    """Each state that the trace shows an actor, or the actors of a kind, entering."""
    steps = (step for step in trace.messages if step.address.startswith(address))
    return [step.after for step in steps if step.after != step.before]


def coins(trace):
    return {step.address[5:] for step in trace.messages if step.address.startswith("vtxo/")}


def assert_whole_and_quiet(node, movement):
    trace = node.trace(movement.id)
    assert trace.complete
    assert [step.note for step in trace.messages if step.note][-1] == "successful"
    assert coins(trace) <= {*movement.inputs, *movement.outputs}
    assert not {"Tick", "Tip", "Poll"} & {step.type.partition("(")[0] for step in trace.messages}
    return trace


def test_each_flow_is_traced_from_its_request_to_its_coins(world, alice, bob):
    alice.deposit(100_000)
    boarded = alice.board().result()
    sent = alice.send(bob.address(), 21_000).result()
    bob.sync()
    world.advance(6.5 * DAY)
    alice.sync()
    refreshed, *_, deposit = alice.history()

    assert_whole_and_quiet(alice, deposit)
    trace = assert_whole_and_quiet(alice, boarded)
    assert trace.messages[0].type == "Submit(Board)"
    assert states(trace, "round/") == ["assembling", *BATCH, "waiting", "confirmed"]
    assert states(trace, "vtxo/") == ["Live"]

    trace = assert_whole_and_quiet(alice, sent)
    assert states(trace, "transfer/") == ["submitting", "finalizing", "completed"]
    assert states(trace, f"vtxo/{sent.inputs[0]}") == ["Spending", "Spent"]
    assert [effect for step in trace.messages for effect in step.effects] == [
        "SubmitTransfer",
        "FinalizeTransfer",
    ]

    trace = assert_whole_and_quiet(alice, refreshed)
    assert states(trace, "vtxo/") == ["Forfeiting", "Forfeited", "Live"]
    trace = assert_whole_and_quiet(bob, bob.history(kind="receive")[0])
    assert (coins(trace), states(trace, "vtxo/")) == ({sent.outputs[0]}, ["Live"])


def test_operations_that_share_a_round_each_show_it_and_only_their_own_coins(world, alice):
    one, other = alice.grant(10_000, 20_000)
    for coin in (one, other):
        alice.process.dispatcher.submit(WALLET, Submit(Refresh((coin,))))
    world.run(60)
    both = [assert_whole_and_quiet(alice, movement) for movement in alice.history(limit=2)]
    assert len({s.address for t in both for s in t.messages if s.address[:6] == "round/"}) == 1
    for trace in both:
        assert states(trace, "round/")[-8:] == [*BATCH, "waiting", "confirmed"]
        assert states(trace, "vtxo/")[:3] == ["PendingForfeit", "Forfeiting", "Forfeited"]


def test_a_trace_spans_restarts_and_folds_retries(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    alice.process.restart()
    world.operator.start()
    operation.result()
    trace = alice.trace(operation.id)
    assert [step.boot for step in trace.messages] == sorted(step.boot for step in trace.messages)
    assert states(trace, "transfer/")[:2] == ["submitting", "finalizing"]
    shown, diagram = sequence.render(trace), sequence.mermaid(trace)
    for form in (shown, diagram):
        assert form.count(sequence.RESTART) == 1
        assert re.search(r"the last 2 messages came \d+ more times", form)
        assert "Live → Spending" in form
    assert len(shown.splitlines()) < len(trace.messages)
    assert diagram.splitlines()[:2] == ["sequenceDiagram", "    participant p0 as caller"]
    assert "p0->>p1: Submit(Send)" in diagram


def test_outside_text_stays_text(world, alice, bob):
    trace = alice.trace(stuck_payment(world, alice, bob).id)
    step = replace(trace.messages[0], type=HOSTILE, note=HOSTILE, after=HOSTILE, sender=HOSTILE)
    trace = replace(trace, messages=(step,))
    assert all(line.isprintable() for line in sequence.render(trace).split("\n"))
    lines = sequence.mermaid(trace).split("\n")
    assert len(lines) == 6
    assert not re.search("[<;%`{]", re.sub(r"#\d+;", "", "".join(lines)))


def test_a_dry_run_leaves_no_trace(alice, bob):
    alice.grant(5_000)
    with alice.process.store.read() as view:
        before = traces.TURNS.count(view)
    alice.send(bob.address(), 1_000, dry_run=True)
    with alice.process.store.read() as view:
        assert traces.TURNS.count(view) == before


def test_a_lookup_reads_no_other_operations_turns(alice, bob, monkeypatch):
    alice.grant(50_000)
    ids = [alice.send(bob.address(), 1_000).result().id for _ in range(4)]
    decoded = []
    monkeypatch.setattr(records, "decode", lambda *a: decoded.append(1) or codec.decode(*a))
    shown = len(alice.trace(ids[1]).messages)
    assert 0 < shown <= len(decoded) <= shown + 4


def test_old_turns_make_room_and_the_trace_says_so(world, alice, bob, monkeypatch):
    monkeypatch.setattr(traces, "KEPT", 40)
    monkeypatch.setattr(traces, "KEPT_EACH", 15)
    stuck = stuck_payment(world, alice, bob)
    trace = alice.trace(stuck.id)
    assert (trace.complete, len(trace.messages)) == (False, 15)
    assert sequence.SHORTENED in sequence.render(trace)
    assert alice.trace(alice.history(kind="receive")[0].id).complete

    world.operator.start()
    stuck.result()
    last = [alice.send(bob.address(), 1_000).result() for _ in range(4)][-1]
    assert (alice.trace(stuck.id).messages, alice.trace(last.id).complete) == ((), True)
    with alice.process.store.read() as view:
        assert traces.TURNS.count(view) == 40
        assert traces.FOLDERS.count(view) == traces.LENGTHS.count(view) == 4


def test_a_hosts_cause_is_traced_too(world):
    node, _ = open_shop(world)
    (step,) = node.trace("order of 1").messages
    assert (step.type, step.after, step.effects) == ("Order", "Shipping", ("Ship",))
    with pytest.raises(NotFound):
        node.trace("order of 3")
    for bad in ("", "x" * 600, "\udc80", None):
        with pytest.raises(InvalidInput):
            node.trace(bad)
