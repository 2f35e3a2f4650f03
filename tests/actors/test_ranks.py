"""Calls go down and mail goes up."""

import pytest

from arknode import ActorFailed
from arknode.actors.flow import Rank
from arknode.actors.policy import Policy
from arknode.engine.wiring import own_actors
from arknode.host import DurableActor, Record, record


@record("test.ranks.pass_on")
class PassOn(Record):
    to: str = ""


class Caller(DurableActor):
    def receive(self, turn, message):
        return turn.call(message.to, PassOn()) if message.to else message


def caller(kind, rank):
    return type(kind, (Caller,), {"kind": kind, "rank": rank})()


@pytest.fixture
def node(world):
    actors = [caller("high", Rank.STARTER), caller("low", Rank.KEEPER), caller("free", None)]
    return world.wallet("host", actors=actors)


def test_every_actor_of_the_node_has_a_rank():
    assert [actor.kind for actor in own_actors(Policy()) if not actor.rank] == ["root"]


@pytest.mark.parametrize(
    ("sender", "to"), [("high", "low"), ("low", "low/own"), ("free", "high"), ("low", "free")]
)
def test_a_call_may_go_down_to_a_child_or_past_the_ranks(node, sender, to):
    assert node.ask(sender, PassOn(to)) == PassOn()


@pytest.mark.parametrize(("sender", "to"), [("low", "high"), ("low/a", "low/b"), ("low", "wallet")])
def test_a_call_up_or_sideways_fails(world, node, sender, to):
    world.expect_dead_letters(sender)
    with pytest.raises(ActorFailed, match="calls go down"):
        node.ask(sender, PassOn(to))
