"""What users do with notes, and the judge of it. A note is the operator's gift, less its fee."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from arknode.api.operation import Operation
from arknode.devnet.operator.records import Intent
from arknode.messages.actions import Kind, Status
from arknode.messages.coins import Purpose
from arknode.messages.errors import ArknodeError
from arknode.protocol.note import Note
from arknode.protocol.tx import total
from arknode.sim.plays import Plays
from arknode.sim.run import Run, User
from arknode.sim.violation import Violation
from arknode.storage.notes import REDEMPTIONS

_MAY_HOLD = (
    "the message Redeem",
    "the store",
    "a request to /v1/batch/registerIntent",
    "a request to /v1/batch/deleteIntent",
)
_MINTED: WeakKeyDictionary[Run, list[Note]] = WeakKeyDictionary()


def _redeeming(run: Run) -> Iterator[Intent]:
    """The intents that turned a note into coins."""
    records, notes = run.world.operator.records, {note.outpoint for note in _MINTED.get(run, ())}
    for txid, batch in records.commitments.items() if notes else ():
        if run.world.chain.transaction(txid):
            intents = records.batches[batch].intents
            yield from (intent for intent in intents if not notes.isdisjoint(intent.vtxos))


def _of(run: Run, user: User) -> list[Intent]:
    own = set(user.scripts(Purpose.VTXO))
    return [intent for intent in _redeeming(run) if intent.offchain_outputs[0].script in own]


def _judge(run: Run) -> None:
    notes = {note.outpoint for note in _MINTED.get(run, ())}
    for user in run.users if notes else ():
        claims = [it for it in user.node.history(kind=Kind.RECEIVE) if notes & set(it.inputs)]
        said = Counter((it.inputs[0], it.amount) for it in claims if it.status is Status.SUCCESSFUL)
        real = Counter({(str(it.vtxos[0]), total(it.offchain_outputs)) for it in _of(run, user)})
        # A restored history shows the coin as any other receipt.
        if said - real or (real - said and not user.restores):
            raise Violation("notes", f"{user.name} redeemed {[*real]}, and shows {[*said]}")
        traces = [user.node.trace(it.id) for it in claims]
        user.secrets.check(repr((claims, traces, [*user.node.events()])).encode(), "the history")
        with user.node.process.store.read() as view:
            if any(row.note for row in REDEMPTIONS.values(view)):
                raise Violation("secret_leaked", f"{user.name} keeps a note that it has done with")


PLAYS = Plays(
    judge=_judge,
    traded=lambda run: sum(total(intent.offchain_outputs) for intent in _redeeming(run)),
    fees=lambda run, user: sum(intent.fee for intent in _of(run, user)),
)


def _mint(run: Run, sats: int) -> Note:
    note = Note.decode(run.world.operator.note(sats))
    _MINTED.setdefault(run, []).append(note)
    for user in run.users:
        user.secrets.add_note(note, _MAY_HOLD)
    return note


def _redeem(user: User, note: Note) -> Operation:
    try:
        return user.node.redeem(note.encode())
    except ArknodeError as error:
        user.secrets.check(error.message.encode(), "an error")
        raise


@PLAYS.weight(1)
def redeem(run: Run, user: User, rng: random.Random) -> object:
    return _redeem(user, _mint(run, rng.randint(2_000, 60_000)))


@PLAYS.weight(0.7)
def redeem_again(run: Run, user: User, rng: random.Random) -> object:
    """Their own or another user's, which may be pending, used, or still valid after a failure."""
    notes = _MINTED.get(run)
    return _redeem(user, rng.choice(notes[-3:])) if notes else None


@PLAYS.weight(0.2)
def redeem_too_small(run: Run, user: User, rng: random.Random) -> object:
    """Below the smallest coin, or so near it that a fee takes it there."""
    return _redeem(user, _mint(run, run.world.operator.settings.dust + rng.randint(-50, 50)))
