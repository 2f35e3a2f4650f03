"""The VTXO that funds a payment channel between a client and a hub.

Neither delay extends the batch's expiry, after which the operator lets the funder alone reclaim
the value: close, renew or unroll the channel before then.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

from . import schnorr
from .closure import Closure
from .delay import Delay
from .errors import ProtocolError, ScriptError
from .onchain import Coin, Draft, check_dust
from .outpoint import Outpoint
from .spend import Spend
from .taproot import TapTree
from .tx import ANCHOR, TRUC_VERSION, TxOut, total
from .vtxo_script import closures, tree_of

REACTION_WINDOW = Delay.blocks(432)
"""How long the channel's own spend has the chain to itself, before the refund can race it."""


@dataclass(frozen=True, slots=True)
class ChannelPolicy:
    """Three leaves: all cooperating, the channel keys after a delay, the funder after a longer one.

    Keys may be given compressed, and are kept x-only, as a script compares them.
    """

    client: bytes
    hub: bytes
    operator: bytes
    client_channel: bytes
    hub_channel: bytes
    funder: bytes
    channel_delay: Delay
    funder_delay: Delay

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.type is bytes):
            if not schnorr.is_public_key(key := getattr(self, name)):
                raise _unsound(f"the {name} key is not a public key", "invalid_key")
            object.__setattr__(self, name, schnorr.xonly(key))
        if len({self.client, self.hub, self.operator}) != 3:
            raise _unsound("the client, the hub and the operator need three keys", "repeated_key")
        if self.client_channel == self.hub_channel:
            raise _unsound("the client and the hub have the same channel key", "repeated_key")
        if self.channel_delay.in_seconds != self.funder_delay.in_seconds:
            raise _unsound("one delay counts blocks and the other seconds", "mixed_delays")
        window = self.funder_delay.approx_seconds - self.channel_delay.approx_seconds
        if window < REACTION_WINDOW.approx_seconds:
            least = earliest_refund(self.channel_delay)
            message = f"the funder delay is {self.funder_delay}, and must be at least {least}"
            raise _unsound(message, "reaction_window")

    @classmethod
    def from_tree(cls, tree: TapTree) -> Self:
        """The policy that a stored tree was made from."""
        match closures(tree):
            case (
                Closure((client, hub, operator)),
                Closure((client_channel, hub_channel), Delay() as channel_delay),
                Closure((funder,), Delay() as funder_delay),
            ):
                keys = (client, hub, operator, client_channel, hub_channel, funder)
                policy = cls(*keys, channel_delay, funder_delay)
                if policy.tree == tree:
                    return policy
        raise ScriptError("the script is not the three leaves of a channel", "not_a_channel")

    @property
    def tree(self) -> TapTree:
        return tree_of(self._cooperative, self._funding, self._refund)

    def check(self, signer: bytes, min_exit_delay: Delay) -> None:
        """Raise unless this operator would let the coin be spent. It checks only once funded."""
        if self.operator != schnorr.xonly(signer):
            raise _unsound("it names another operator", "signer_missing")
        if self.channel_delay.in_seconds != min_exit_delay.in_seconds:
            message = f"its delays are not in the unit of the operator's {min_exit_delay}"
            raise _unsound(message, "mixed_delays")
        if not 0 < min_exit_delay.value <= self.channel_delay.value:
            raise _unsound(
                f"the channel delay of {self.channel_delay} must reach the operator's minimum of "
                f"{min_exit_delay}, and that must be above zero",
                "exit_delay_too_short",
            )

    def verify_template(self, leaves: Sequence[bytes], output_script: bytes) -> None:
        """Raise unless a peer's leaf scripts and output script are just those of this policy.

        Equal leaves prove nothing alone: under another internal key or leaf version, someone can
        spend past them all.
        """
        ours = self.tree
        if sorted(leaves) != sorted(ours.scripts):
            raise ScriptError("the template has other leaves than the agreed", "wrong_template")
        if not output_script == ours.output_script == TapTree(tuple(leaves)).output_script:
            message = "the template has another tree shape, leaf version or internal key"
            raise ScriptError(message, "wrong_template")

    def cooperative_spend(self, outpoint: Outpoint, amount: int) -> Spend:
        """The input of an off-chain close, a renewal or a forfeit."""
        return Spend(outpoint, amount, self.tree, self._cooperative.script)

    def refund_spend(self, outpoint: Outpoint, amount: int) -> Spend:
        """The input of a proof that the funder signs alone."""
        return Spend(outpoint, amount, self.tree, self._refund.script)

    def final_spend(self, outpoint: Outpoint, amount: int, outputs: Sequence[TxOut]) -> Draft:
        """It fixes no fee, which nobody can foresee: its publisher pays through the anchor."""
        if total(outputs) != amount:
            message = f"a final spend pays out {total(outputs)} sat of the channel's {amount}"
            raise ProtocolError(message, "amount_mismatch")
        for output in outputs:
            check_dust(output.amount, output.script)
        return Draft((self.funding_coin(outpoint, amount),), (*outputs, ANCHOR), None, TRUC_VERSION)

    def funding_coin(self, outpoint: Outpoint, amount: int) -> Coin:
        """The unrolled coin as both channel keys spend it. They can sign before it is funded."""
        return self._coin(outpoint, amount, self._funding, self.channel_delay)

    def refund_coin(self, outpoint: Outpoint, amount: int) -> Coin:
        """The unrolled coin as the funder alone spends it."""
        return self._coin(outpoint, amount, self._refund, self.funder_delay)

    @property
    def _cooperative(self) -> Closure:
        return Closure((self.client, self.hub, self.operator))

    @property
    def _funding(self) -> Closure:
        return Closure((self.client_channel, self.hub_channel), self.channel_delay)

    @property
    def _refund(self) -> Closure:
        return Closure((self.funder,), self.funder_delay)

    def _coin(self, outpoint: Outpoint, amount: int, closure: Closure, delay: Delay) -> Coin:
        tree = self.tree
        output = TxOut(amount, tree.output_script)
        return Coin.by_leaf(outpoint, output, tree.leaf(closure.script), delay)


def earliest_refund(channel_delay: Delay) -> Delay:
    """The shortest funder delay that goes with this channel delay."""
    if channel_delay.in_seconds:
        return Delay.at_least(channel_delay.value + REACTION_WINDOW.approx_seconds)
    return Delay.blocks(channel_delay.value + REACTION_WINDOW.value)


def _unsound(reason: str, code: str) -> ProtocolError:
    return ScriptError(f"the channel policy is unsafe: {reason}", code)
