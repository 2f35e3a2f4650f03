"""What the simulator made of a lockup that nobody claimed."""

from arknode.sim import simulate, swap_plays
from arknode.sim.faults import FAULTS
from arknode.sim.run import DAY
from arknode.sim.schedule import Ending, Schedule, Step


def test_a_receipt_that_was_never_claimed_cost_no_fee(monkeypatch):
    """Its lockup has no spender, and a list's own line has no txid: that is no match."""
    seen = []

    def pay_a_list_and_miss_a_receipt(run, user, rng):
        node, world = user.node, run.world
        node.pay([(node.receive(), 1_000), (node.receive(), 2_000)]).result()
        swap_plays.use_solver(run, user)
        invoice = node.lightning.invoice(20_000).invoice
        world.solver.faults.set(["no_refund"])
        node.process.kill()
        world.lightning.pay(invoice)
        world.run(60)
        world.advance(DAY)
        seen.extend(stake.amount for stake in swap_plays.PLAYS.stakes(run))

    monkeypatch.setitem(FAULTS, "miss", pay_a_list_and_miss_a_receipt)
    outcome = simulate.play(Schedule(1, 1, (Step("miss", 0, 0),), Ending.SETTLE))
    assert (outcome.violation, len(seen)) == (None, 1)
