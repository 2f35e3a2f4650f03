from arknode.actors.books import ledger
from arknode.messages.receiver import RECEIVER
from arknode.messages.runtime import Problem
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import WARNED
from tests.books import DAY
from tests.probes import spy, stored, warned


def test_old_warnings_are_forgotten_and_recent_ones_are_not_repeated(world, alice):
    def warn_of_coins(turn, message):
        for number in range(20):
            coin = Outpoint.of(sha256(f"{day} {number}".encode()).hex(), 0)
            ledger.warn(turn, Problem("trouble", "a coin is in trouble"), (coin,))

    spy(alice, RECEIVER, warn_of_coins)
    for day in range(10):
        alice.sync()
        alice.sync()
        assert len(warned(alice, "trouble")) == 20 * (day + 1)
        world.clock.advance(DAY)
    assert stored(alice, WARNED.count) < 60
