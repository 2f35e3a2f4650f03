import pytest


@pytest.mark.rule("D18")
def test_a_note_is_read_from_stdin_and_never_printed(carol, dave):
    note = carol.devnet("note", 21_000)["note"]
    misplaced = carol("redeem", note)
    assert "on stdin" in misplaced.line(2)
    assert carol.error("redeem", stdin=b"")["code"] == "invalid_note"
    preview = carol("redeem", "--dry-run", stdin=note.encode())
    assert "preview only" in preview.out
    done = carol("redeem", "--label", "gift", stdin=f"{note}\n".encode())
    assert done.status == 0
    again = carol.json("redeem", stdin=note.encode())
    assert (again["amount"], again["label"]) == (21_000, "gift")
    assert again["id"] in done.out
    used = dave("redeem", stdin=note.encode())
    assert "redeemed already" in used.line()
    assert all(note[7:30] not in each.out + each.err for each in (misplaced, preview, done, used))
