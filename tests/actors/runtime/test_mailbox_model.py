"""Any mix of mail, crashes, restarts and lost commits keeps each line's order, exactly once."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.messages.codec import decode
from arknode.messages.errors import ArknodeError
from arknode.storage import runtime as tables
from tests.actors.runtime.toys import Note, Rig, failing_commits

LINES = st.tuples(st.sampled_from(["toy/a", "toy/b", "signer"]), st.sampled_from("jk"))
SENDS = st.tuples(LINES, st.booleans())
EVENTS = st.sampled_from(["step", "wait", "heal", "restart", "lose a commit"])


@pytest.mark.rule("A2", "A5", "A6")
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 4), st.lists(SENDS | EVENTS, min_size=8, max_size=40))
def test_every_message_is_handled_in_order_or_buried(batch_size, events):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), batch_size=batch_size)
        try:
            check(rig, play(rig, events))
        finally:
            rig.close()


def play(rig, events):
    sent = []
    for number, event in enumerate(events):
        match event:
            case (to, key), breaks:
                if breaks:
                    rig.broken.add(str(number))
                stored = rig.submit(to, Note(str(number), key), wants_reply=False)
                sent.append((to, Note(str(number), key), stored))
            case "step":
                rig.dispatcher.step()
            case "wait":
                rig.now += 4
            case "heal":
                rig.broken.clear()
            case "restart":
                rig.restart()
            case "lose a commit":
                with failing_commits(rig):
                    rig.dispatcher.step()
    rig.advance(1000)
    return [(to, note) for to, note, stored in sent if was_stored(stored)]


def was_stored(future):
    try:
        future.get(timeout=0)
    except ArknodeError:
        return False
    return True


def check(rig, sent):
    buried = [decode(dead.mail.body, Note) for dead in rig.rows(tables.DEAD).values()]
    for address in ("toy/a", "toy/b", "signer"):
        for key in "jk":
            due = [note for to, note in sent if (to, note.key) == (address, key)]
            handled = [note for note in rig.log(address) if note.key == key]
            assert handled == [note for note in due if note not in buried]
    assert {note.text for note in buried} >= {note.text for _, note in sent} & rig.broken
    assert rig.rows(tables.MAIL) == {}
    assert rig.dispatcher._mailboxes.backlog == 0
