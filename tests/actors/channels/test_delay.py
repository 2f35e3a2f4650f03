import pytest

from tests.actors.channels.scenes import opened
from tests.actors.exit.scenes import FEE_COIN, finish
from tests.books import DAY


@pytest.mark.rule("C6")
def test_longer_recovery_delay_holds_back_the_final_spend(world, alice, bob):
    id = opened(alice, bob)
    alice.close(wait=False)
    bob.set_recovery_delay(bob.channel(id).outpoint, 2 * DAY)
    bob.deposit(FEE_COIN, onchain=True)
    bob.force_close(id)
    world.run(5)
    world.advance(DAY + DAY // 2)
    bob.sync()
    assert [job.phase for job in bob.exits()] == ["waiting_for_delay"]
    finish(world, bob)
    assert bob.channel(id).state == "closed"
