"""What channels and recovery-only VTXOs bring to a node."""

from __future__ import annotations

from arknode.actors.channels import effects
from arknode.actors.channels.channel import ChannelActor
from arknode.actors.channels.desk import Desk
from arknode.actors.channels.policies import ChannelResolver
from arknode.actors.channels.recovery import Keeper
from arknode.actors.flow import Flow
from arknode.messages.actions import Kind
from arknode.storage.coins import RECOVERY_VTXOS

FLOW = Flow(
    actors=lambda policy: [Desk(), ChannelActor(policy), Keeper(policy)],
    handlers=effects.handlers,
    exit_resolvers=(ChannelResolver(),),
    keeps=lambda view, txid: not RECOVERY_VTXOS.is_empty(view, f"{txid}:"),
    returning=lambda view, action: action.change if action.kind is Kind.CHANNEL else 0,
)
