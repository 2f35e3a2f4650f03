"""The transfer's machine by itself: no store, no clock and no operator."""

import itertools
from dataclasses import replace

import msgpack
import pytest

from arknode import Refused
from arknode.actors.books import transfers
from arknode.actors.oor import commands as do
from arknode.actors.oor.machine import MACHINE, QUIET_RETRIES, REFUSALS_TO_FAIL
from arknode.actors.ports import ArkCode
from arknode.actors.runtime.actor import Unexpected
from arknode.messages import transfer as t
from arknode.messages.actions import Abandon, Resume, Stage
from arknode.messages.chain import Block
from arknode.messages.codec import decode, encode
from arknode.messages.coins import KeyRef, Lock, Provenance, Purpose
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.round import Input, Output
from arknode.messages.runtime import Answer, Effect, EffectFailed, Problem
from arknode.messages.scanner import Fate, TxNews
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import Commit
from arknode.protocol import schnorr
from arknode.protocol.closure import Closure
from arknode.protocol.delay import Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vtxo_script import default_tree, sweep_script, tree_of

SECRETS = {schnorr.xonly_key(bytes([n]) * 32): bytes([n]) * 32 for n in (1, 2, 3)}
US, PEER, OPERATOR = SECRETS
DELAY, KEY = Delay.blocks(144), KeyRef(0, 0, 0)
OWN_AT, SHARED_AT = Outpoint.of("11" * 32, 0), Outpoint.of("22" * 32, 0)
SCRIPT = default_tree(US, OPERATOR, DELAY).output_script
SWEEP = sweep_script(OPERATOR, DELAY)
TERMS = Terms(
    Network.REGTEST, OPERATOR, OPERATOR, b"", SWEEP, DELAY, DELAY, 10, 330, 330, None, 330, None,
    40_000, FeePrograms(),
)  # fmt: skip
TREE = tree_of(Closure((US, PEER, OPERATOR)), Closure((US, PEER), DELAY))
PLAN = t.Plan(
    (Input(OWN_AT, 500, Lock(Purpose.VTXO, SCRIPT, KEY, US, OPERATOR, DELAY)),),
    (Output(1_500, SCRIPT),),
    SWEEP,
    (t.LeafInput(SHARED_AT, 1_000, TREE.scripts, TREE.scripts[0], ((US, KEY),)),),
)
BUILT = transfers.build(PLAN)
NO, OUTAGE = Problem("no", "no"), Problem("operator_unreachable", "silent")


def signed_by(psbt, *keys):
    return psbt.signed(keys, lambda key, digest: schnorr.sign(SECRETS[key], digest, bytes(32)))


ARK_TX = signed_by(BUILT.ark_tx, *SECRETS).serialize()


def checkpoints(*keys):
    return tuple(signed_by(each, OPERATOR, *keys).serialize() for each in BUILT.checkpoints)


COSIGNED, SIGNED = t.Cosigned(ARK_TX, checkpoints()), t.Signed(ARK_TX, checkpoints(US, PEER))
BY_PEER = t.PeerSigned(
    PEER, (signed_by(BUILT.checkpoints[1], PEER).inputs[0].leaf_signatures[0].signature,)
)
ON_CHAIN = t.Published(
    tuple(signed_by(each, *SECRETS).finalize().serialize() for each in BUILT.checkpoints)
)
PHASES = [
    t.Prepared(),
    t.Submitting(),
    t.Submitting(1),
    t.Submitting(2, REFUSALS_TO_FAIL, QUIET_RETRIES, NO),
    t.CheckingTerms(TERMS, 0, NO),
    t.CheckingTerms(replace(TERMS, digest="not adopted"), 0, NO),
    t.AwaitingPeer(COSIGNED),
    t.AwaitingPeer(t.Cosigned(ARK_TX, checkpoints(US))),
    t.Countersigning(t.Cosigned(ARK_TX, checkpoints(PEER))),
    t.Finalizing(SIGNED),
    t.Finalizing(SIGNED, 1),
    t.Completed(),
    t.Failed(NO),
]
EVENTS = [
    *(do.Opened(), Commit("op"), Abandon("op"), Resume(), Resume(False), t.RetryNow(), Answer("")),
    *(t.Declined(NO, number) for number in (None, *ArkCode)),
    t.Declined(NO, ArkCode.DIGEST_MISMATCH, TERMS),
    t.NotTaken(()),
    t.PublishNow(),
    t.NotTaken((IndexedVtxo(OWN_AT, 500, SCRIPT, 0, 0, spent=True),)),
    *(COSIGNED, SIGNED, BY_PEER, ON_CHAIN, t.Finalized(), t.Outspent(NO), do.AncestryRefused(NO)),
    *(t.Outcome(None), t.Outcome(Provenance({}, {})), t.Stranded(NO, (OWN_AT,))),
    *(EffectFailed(t.Inquire(PLAN), problem) for problem in (NO, OUTAGE)),
    *(TxNews(tx.txid, Fate.CONFIRMED, Block(1, "", 0)) for tx in (BUILT, *BUILT.checkpoints)),
]
CALM = do.Facts(BUILT.txid, TERMS, held=(OWN_AT,))
FACTS = [CALM, replace(CALM, exited=(OWN_AT,)), replace(CALM, tiny=True, inherited=True)]

# What each phase does with each event: stays and does nothing (.), stays and acts (+), finds it
# unexpected (!), or may lead to the phases with these initials.
INITIALS = dict(zip(MACHINE.phases, "PSTACZDF", strict=True))
TABLE = """
                 P    S     T    A     C     Z     D  F
Opened           .    +     !    +     +     +     !  !
Commit           S    .     .    .     .     .     .  .
Abandon          F    !     !    !     !     !     !  !
Resume           .    +     .    +     +     +     .  .
RetryNow         .    +     .    +     +     +     .  .
Answer           .    .     SF   .     .     .     .  .
TxNews           .    .     .    .     .     +D    .  .
Declined         .    +TF   .    .     .     .     .  .
NotTaken         .    +F    .    .     .     .     .  .
Cosigned         .    A     .    .     .     .     .  .
Signed           .    Z     .    .     Z     .     .  .
PeerSigned       !    !     !    CZ    .     .     !  !
Published        !    !     !    D     D     D     !  !
PublishNow       .    .     .    .     .     .+    .  .
Finalized        !    !     !    !     !     D     !  !
Outspent         !    F     F    F     F     F     !  !
AncestryRefused  !    +F    .    +F    +F    +F    !  !
Outcome          .    .     .    +DF   .     .     .  .
Stranded         !    +F    !    !     !     +F    !  !
EffectFailed     !    +F    .    +F    +F    +F    !  !
"""


def advance(phase, event, facts=CALM, **fields):
    return MACHINE.advance(t.Session("op", PLAN, phase, **fields), event, facts)


@pytest.fixture(scope="module")
def steps():
    """None where the event is unexpected."""
    found = []
    for phase, event, facts, promised in itertools.product(PHASES, EVENTS, FACTS, (False, True)):
        try:
            found.append((phase, event, advance(phase, event, facts, promised=promised)))
        except Unexpected:
            found.append((phase, event, None))
    return found


def test_every_pair_of_phase_and_event_does_what_the_table_says(steps):
    header, *rows = map(str.split, TABLE.strip().splitlines())
    expected = {
        (phase, name): set(cell)
        for name, *cells in rows
        for phase, cell in zip(header, cells, strict=True)
    }
    seen = {}
    for phase, event, step in steps:
        if step is None:
            mark = "!"
        elif type(step.state.phase) is type(phase):
            mark = "+" if step.commands else "."
        else:
            mark = INITIALS[type(step.state.phase)]
        seen.setdefault((INITIALS[type(phase)], type(event).__name__), set()).add(mark)
    assert seen == expected
    assert {event for _, event in MACHINE.rules} == set(map(type, EVENTS))


def test_every_drawn_edge_is_taken(steps):
    label = {phase: label for phase, (label, _) in MACHINE.phases.items()}
    taken = {(label[type(phase)], MACHINE.label(step.state)) for phase, _, step in steps if step}
    assert {(a, b) for a, b in taken if a != b} == set(MACHINE.diagram.edges)


@pytest.mark.rule("O4")
def test_signed_checkpoints_leave_only_after_the_exit_path_is_stored(steps):
    entering = [
        list(map(type, step.commands))
        for phase, _, step in steps
        if step and isinstance(step.state.phase, t.Finalizing) and type(phase) is not t.Finalizing
    ]
    assert entering
    for kinds in entering:
        assert kinds == [do.StoreTransactions, do.Advance, do.SetRetry, t.FinalizeTransfer]


@pytest.mark.rule("O4")
def test_accepted_transfer_fails_only_once_its_signatures_are_void(steps):
    commands = (step.commands for phase, _, step in steps if step and isinstance(phase, t.Accepted))
    failures = [each for each in itertools.chain(*commands) if isinstance(each, do.Fail)]
    assert failures and all(failure.signatures_void for failure in failures)


@pytest.mark.rule("G2")
def test_running_transfer_always_has_an_effect_or_a_timer_to_wake_it(steps):
    for _, event, step in steps:
        # What was set still is.
        unprompted = event == Resume(False) or isinstance(event, TxNews | t.PublishNow)
        acted = step and step.commands and not unprompted
        if acted and isinstance(step.state.phase, t.Submitting | t.Accepted):
            last = [each for each in step.commands if isinstance(each, Effect | do.SetRetry)][-1]
            assert isinstance(last, Effect) or last.delay


def test_parent_is_handed_its_outputs_reserved_and_told_by_mail():
    reserved = do.TellCoins((Outpoint.of(BUILT.txid, 0),), ReserveForfeit("op"), whole=False)
    assert advance(t.Finalizing(SIGNED), t.Finalized(), parent="up").commands == (
        do.Settle(finish=False),
        reserved,
        do.HandOver("up"),
        do.Tell("up", t.TransferEnded(BUILT.txid)),
    )


def test_watcher_hears_of_the_operators_word_in_the_step_that_stores_it():
    step = advance(t.Submitting(1), COSIGNED, replace(CALM, watcher="up"))
    assert step.state.phase == t.AwaitingPeer(COSIGNED)
    assert do.Tell("up", t.TransferCosigned(BUILT.txid, COSIGNED)) in step.commands
    assert do.Advance(Stage.COMMITTED) in step.commands


def test_wrong_signatures_and_checkpoints_are_refused():
    waiting = t.AwaitingPeer(COSIGNED)
    for wrong in ((), (bytes(64),), BY_PEER.checkpoints * 2):
        with pytest.raises(Refused, match="signature"):
            advance(waiting, t.PeerSigned(PEER, wrong))
    unsigned = tuple(each.tx.serialize() for each in BUILT.checkpoints)
    for wrong in (unsigned, ON_CHAIN.checkpoints[::-1], ON_CHAIN.checkpoints[:1]):
        with pytest.raises(ProtocolError):
            advance(waiting, t.Published(wrong))


@pytest.mark.parametrize(
    ("step", "phase"),
    [
        ("prepared", t.Prepared()),
        ("submitting", t.Submitting(1, 2, 3, NO)),
        ("finalizing", t.Finalizing(SIGNED, 3, NO)),
        ("completed", t.Completed()),
        ("failed", t.Failed(NO)),
    ],
)
def test_first_version_of_a_session_is_read(step, phase):
    plan, signed, problem = (msgpack.unpackb(encode(each)) for each in (PLAN, SIGNED, NO))
    old = ["transfer.session", 1, "op", plan, step, 1, 2, 3, signed, problem, "up", True]
    assert decode(msgpack.packb(old), t.Session) == t.Session("op", PLAN, phase, "up", True)
