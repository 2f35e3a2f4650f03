"""What channels bring to a node."""

from __future__ import annotations

from arknode.actors.channels import effects
from arknode.actors.channels.channel import ChannelActor
from arknode.actors.channels.opening import Opener
from arknode.actors.channels.policies import ChannelResolver
from arknode.actors.channels.template import ChannelTemplate
from arknode.actors.flow import Flow
from arknode.messages.actions import Kind

FLOW = Flow(
    actors=lambda policy: [Opener(), ChannelActor(policy)],
    handlers=effects.handlers,
    exit_resolvers=(ChannelResolver(),),
    templates=(ChannelTemplate(),),
    returning=lambda view, action: action.change if action.kind is Kind.CHANNEL else 0,
)
