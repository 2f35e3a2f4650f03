"""Words for what befalls a node, and for what its operator does."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

from arknode.actors.offboard import steps as offboard_steps
from arknode.actors.runtime.turn import Turn
from arknode.adapters.signer import SeedSigner
from arknode.adapters.transport import Request
from arknode.devnet.chain import Rejected
from arknode.messages.codec import Record
from arknode.messages.errors import SignerWait, Unreachable
from arknode.messages.round import Alarm, Wake
from arknode.protocol.fees import FeePrograms
from arknode.sim import faults
from arknode.sim.plays import wake
from arknode.sim.run import HOUR
from arknode.sim.steering.scene import Scene, word
from arknode.sim.transport import Delivery, Fault
from arknode.sim.violation import Injected


@word
def heal(scene: Scene) -> None:
    scene.troubles.close()


@word
def kill(scene: Scene) -> None:
    scene.user.node.process.kill()
    scene.troubles.callback(wake, scene.user)


@word
def restart(scene: Scene) -> None:
    scene.user.node.process.kill()
    wake(scene.user)


@word
def deaf(scene: Scene) -> None:
    """Its streams neither open, nor bring anything, nor end."""
    scene.spoil(scene.node.process, "listen", lambda: False)


@word
def cut(scene: Scene) -> None:
    scene.node.process.transports[0].cut_streams()


@word
def busy(scene: Scene) -> None:
    """Its effects wait for a worker."""
    scene.spoil(scene.node.process, "work", lambda: False)


@word
def stall(scene: Scene, name: str) -> None:
    """Only the effects of that class or module fail, as if their server were away."""

    def away(*_: object) -> NoReturn:
        raise Unreachable("it does not answer")

    outbox = scene.node.process.dispatcher.outbox
    usual = scene.notes.setdefault("handlers", outbox.handlers)
    stalled = (it for it in usual if name in (it.__name__, it.__module__.rpartition(".")[2]))
    scene.spoil(outbox, "handlers", {**usual, **dict.fromkeys(stalled, away)})


@word
def hasty(scene: Scene) -> None:
    """A batch starts, and is heard of, between two registrations."""
    process = scene.node.process
    passed_on = process.intercept or (lambda _: None)

    def intercept(subject: Request | Delivery) -> Any:
        if isinstance(subject, Request) and subject.path.endswith("/registerIntent"):
            scene.world.tick()
            process.listen()
        return passed_on(subject)

    scene.spoil(process, "intercept", intercept)


@word
def retry_letters(scene: Scene) -> None:
    for letter in scene.node.dead_letters():
        scene.node.retry_dead_letter(letter.seq)


@word
def lose(scene: Scene, path: str) -> None:
    scene.drop(path)


@word
def unheard(scene: Scene, path: str) -> None:
    scene.drop(path, Fault.LOSE_REPLY)


@word
def miss(scene: Scene, event: str) -> None:
    """The operator's events of that name never arrive."""
    passed_on = scene.node.process.intercept or (lambda _: None)

    def intercept(subject: Request | Delivery) -> Any:
        is_it = isinstance(subject, Delivery) and f'"{event}"'.encode() in subject.frame.data
        return Fault.LOSE if is_it else passed_on(subject)

    scene.spoil(scene.node.process, "intercept", intercept)


@word
def no_signer(scene: Scene) -> None:
    """For any wallet, even one that is restored meanwhile."""

    def away(*_: object) -> NoReturn:
        raise SignerWait("the signer is away")

    scene.spoil(SeedSigner, "sign", away)


@word
def crash_start(scene: Scene) -> None:
    """A round crashes on the timer that starts it."""
    actor = scene.node.process.dispatcher.actors["round"]
    receive = actor.receive

    def crashing(turn: Turn, message: Record) -> Record | None:
        if message == Wake(Alarm.START):
            raise Injected("a round crashes as it starts")
        return receive(turn, message)

    scene.spoil(actor, "receive", crashing)


@word
def as_first_release(scene: Scene) -> None:
    """A refused offboard fails at once and frees its coins, as a store of 0.1.0 can have it."""
    scene.spoil(offboard_steps, "void", lambda state, why, _: offboard_steps.fail(state, why))


@word
def no_broadcast(scene: Scene) -> None:
    scene.say("lose:/tx lose:/txs/package")


@word
def outage(scene: Scene) -> None:
    scene.world.operator.stop()
    scene.troubles.callback(scene.world.operator.start)


@word
def withhold(scene: Scene) -> None:
    for lie in ("withhold_commitment", "withhold_offboard"):
        scene.spoil(scene.world.operator.faults, lie, True)


@word
def publish(scene: Scene) -> None:
    """What it withheld."""
    scene.world.operator.start()
    faults.late_publication(scene.run, scene.user, scene.rng)


@word
def publish_anyway(scene: Scene) -> None:
    """Even if it then pays for coins that are on their way to the chain."""
    operator, records = scene.world.operator, scene.world.operator.records
    operator.start()
    with contextlib.suppress(Rejected):
        for txid in list(records.withheld):
            operator.publish_withheld(txid)
        for txid in dict.fromkeys(records.set_aside.values()):
            operator.offboards.publish_withheld(txid)


@word
def rotate_signer(scene: Scene) -> None:
    scene.world.operator.rotate_signer()


@word
def new_checkpoints(scene: Scene) -> None:
    operator = scene.world.operator
    operator.configure(checkpoint_delay=operator.settings.checkpoint_delay + 512)


def _set(scene: Scene, **settings: object) -> None:
    operator = scene.world.operator
    usual = {name: getattr(operator.settings, name) for name in settings}
    operator.configure(**settings)
    scene.troubles.callback(operator.configure, **usual)


@word
def no_batch(scene: Scene) -> None:
    _set(scene, min_intents=99, gather_seconds=HOUR)


@word
def no_sweep(scene: Scene) -> None:
    _set(scene, sweep=False)


@word
def batch_of(scene: Scene, count: str) -> None:
    """It waits for so many intents, and takes no more."""
    _set(scene, min_intents=int(count), max_intents=int(count))


@word
def overcharge(scene: Scene) -> None:
    """No refresh is affordable, so an expired coin stays as it is."""
    _set(scene, fees=FeePrograms("amount * 0.9"))


@word
def rate_moves(scene: Scene) -> None:
    """The operator is back after an hour, and the fee rate that it quoted is stale."""
    scene.say("heal outage")
    scene.world.chain.fee_rate += 1
    scene.world.advance(HOUR)
    heal(scene)
