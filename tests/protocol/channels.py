"""A channel's terms, in each unit of delay."""

from arknode.protocol.channel import ChannelPolicy
from arknode.protocol.delay import Delay
from tests.protocol.spending import HUB, HUB_CHANNEL, OPERATOR, OWNER, OWNER_CHANNEL

KEYS = (OWNER, HUB, OPERATOR, OWNER_CHANNEL, HUB_CHANNEL, OWNER)
BLOCKS = ChannelPolicy(*KEYS, Delay.blocks(144), Delay.blocks(576))
SECONDS = ChannelPolicy(*KEYS, Delay.seconds(1_024), Delay.seconds(260_608))
