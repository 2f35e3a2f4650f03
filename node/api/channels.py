"""The commands that open and close channel VTXOs.

Those that return text return a message for the peer, which the host program carries over.
"""

from __future__ import annotations

from collections.abc import Mapping

from arknode.actors.channels import spends
from arknode.api import inputs
from arknode.api.channel_views import ChannelInfo, from_text, to_text
from arknode.api.exit_views import ExitTx
from arknode.api.exits import Exits
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.api.payments import Payments
from arknode.api.recovery import Recovery
from arknode.messages import channels as wire
from arknode.messages.actions import Payment
from arknode.messages.channels import CHANNELS, Channel, Signatures, channel_address
from arknode.messages.codec import Record
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.recovery import TraceCoin, Traced
from arknode.messages.wallet import WALLET, CheckTerms
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.tx import TxOut
from arknode.storage.ancestry import ANCESTORS, exit_path
from arknode.storage.balance import expiry_time
from arknode.storage.channels import all_channels, need_channel
from arknode.storage.coins import find_custom

Payouts = Mapping[str, Amount]
"""What each address gets, in any order. They add up to the channel's amount."""
MAX_PAYOUTS = 16


class Channels(Payments, Exits, Recovery):
    def channels(self) -> list[ChannelInfo]:
        with self._link.store.read() as view:
            now = expiry_time(view, self._link.now(view))
            return [ChannelInfo.of(view, channel, now) for channel in all_channels(view)]

    def channel(self, id: str) -> ChannelInfo:
        with self._link.store.read() as view:
            now = expiry_time(view, self._link.now(view))
            return ChannelInfo.of(view, need_channel(view, _checked(id)), now)

    def channel_lineage(self, id: str) -> list[ExitTx]:
        """Its stored ancestors, parents first. A funder has its sources' from the start."""
        channel, path = self._channel(id), dict[str, Ancestor]()
        with self._link.store.read() as view:
            for txid in (*(source.txid for source in channel.sources), channel.id):
                if ANCESTORS.has(view, txid):
                    path |= exit_path(view, txid)
        return [ExitTx(id, each.role, each.parents, each.raw.hex()) for id, each in path.items()]

    def channel_keys(self) -> str:
        """Fresh public keys, for a peer that will fund a channel."""
        return to_text(self._ask(CHANNELS, wire.NewKeys(), wire.ChannelKeys))

    def open_channel(
        self,
        peer_keys: str,
        amount: Amount,
        *,
        as_hub: bool = False,
        channel_delay: int | None = None,
        funder_delay: int | None = None,
        key: str | None = None,
        label: str | None = None,
    ) -> ChannelInfo:
        """Reserve coins and fix the outpoint. Nothing is paid until `fund_channel`."""
        request = wire.Open(
            from_text(peer_keys, wire.ChannelKeys, "a peer's channel keys"),
            inputs.sats(amount),
            bool(as_hub),
            self._delays(channel_delay, funder_delay),
            inputs.key(key),
            inputs.text(label, "a label"),
        )
        return self.channel(self._ask(CHANNELS, request, Channel).id)

    def channel_offer(self, id: str) -> str:
        """The funder's template, for the peer's `accept_channel`."""
        return to_text(self._query(wire.SignOffer(self._channel(id).id), wire.Offer))

    def accept_channel(
        self, offer: str, *, channel_delay: int | None = None, funder_delay: int | None = None
    ) -> ChannelInfo:
        """Store an offer, if our keys and these delays derive its script. Check its `amount`."""
        offered = from_text(offer, wire.Offer, "a channel offer")
        inputs.sats(offered.amount, "the amount of a channel")
        request = wire.Accept(offered, self._delays(channel_delay, funder_delay))
        return self.channel(self._ask(CHANNELS, request, Channel).id)

    def sign_final_spend(self, id: str, payouts: Payouts) -> str:
        """Our signature on these on-chain payouts. The peer can use it for good."""
        request = wire.SignFinal(self._channel(id).id, self._outputs(id, payouts, onchain=True))
        return to_text(self._query(request, Signatures))

    def store_final_spend(self, id: str, payouts: Payouts, signature: str) -> ChannelInfo:
        """Verify the peer's signature, and keep the spend for `force_close`, in place of any."""
        theirs = from_text(signature, Signatures, "the signature of a final spend")
        outputs = self._outputs(id, payouts, onchain=True)
        ours = self._query(wire.SignFinal(id, outputs), Signatures)
        return self.channel(self._tell_channel(id, wire.StoreFinal(outputs, ours, theirs)).id)

    def fund_channel(self, id: str) -> Operation:
        """Commit the prepared funding. To drop it, `abort` the channel's `funding`."""
        channel = self._channel(id)
        if not channel.funding:
            raise Refused(f"the funding of channel {id} is not this node's", "not_funder")
        return self.commit(channel.funding)

    def verify_channel(self, id: str) -> ChannelInfo:
        """Verify the funded coin and store its ancestry. Refused as `not_funded` until then."""
        channel = self._channel(id)
        with self._link.store.read() as view:
            is_stored = find_custom(view, channel.outpoint)
        if not (is_stored or channel.funding):
            script, proof = channel.policy.tree.output_script, spends.offered_proof(channel)
            trace = TraceCoin(channel.outpoint, script, proof)
            self._tell_channel(id, self._query(trace, Traced))
        return self.channel(id)

    def propose_close(self, id: str, payouts: Payouts) -> str:
        """Consent to these off-chain payouts, for the peer's `accept_close`."""
        outputs = self._agree(id, payouts, None)
        return to_text(self._query(wire.SignProposal(id, outputs), wire.Proposal))

    def accept_close(self, id: str, payouts: Payouts, proposal: str) -> str:
        """Have the operator sign the close, and answer for the peer's `finish_close`.

        If it is cut off, repeat it.
        """
        self._agree(id, payouts, from_text(proposal, wire.Proposal, "a proposal to close"))
        close = self._tell_channel(id, self._query(wire.SubmitClose(id), wire.Cosigned)).close
        assert close and close.cosigned, "the channel has just stored it"
        (signature,) = self._query(wire.SignCheckpoint(id), Signatures).values
        return to_text(wire.Acceptance(close.cosigned, signature))

    def finish_close(self, id: str, acceptance: str) -> Operation:
        """Verify the answer to our latest proposal, and finalize the close."""
        answer = from_text(acceptance, wire.Acceptance, "the acceptance of a close")
        return self.operation(self.channel(self._tell_channel(id, answer).id).closing)

    def force_close(
        self, id: str, *, max_fee: Amount | None = None, dry_run: bool = False
    ) -> Operation:
        """Exit by the stored final spend, with neither the peer nor the operator."""
        at = self._channel(id).outpoint
        return self.exit_by_policy(at, wire.FINAL_SPEND, id, max_fee=max_fee, dry_run=dry_run)

    def refund_channel(
        self,
        id: str,
        *,
        to: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """As the funder, exit and take it all back, unless a final spend comes first."""
        at = self._channel(id).outpoint
        return self.exit_by_policy(at, wire.REFUND, id, to=to, max_fee=max_fee, dry_run=dry_run)

    def _channel(self, id: str) -> Channel:
        with self._link.store.read() as view:
            return need_channel(view, _checked(id))

    def _tell_channel(self, id: str, message: Record) -> Channel:
        return self._ask(channel_address(self._channel(id).id), message, Channel)

    def _agree(
        self, id: str, payouts: Payouts, proposal: wire.Proposal | None
    ) -> tuple[TxOut, ...]:
        outputs = self._outputs(id, payouts, onchain=False)
        self._catch_up(WALLET, CheckTerms())  # Both sides must build on the same terms.
        self._tell_channel(id, wire.Agree(outputs, proposal))
        return outputs

    def _delays(self, channel: int | None, funder: int | None) -> wire.Delays:
        return wire.Delays(*(None if d is None else self._delay(d) for d in (channel, funder)))

    def _outputs(self, id: str, payouts: Payouts, onchain: bool) -> tuple[TxOut, ...]:
        """In an order that both sides arrive at. A payout of nothing makes no output."""
        if not isinstance(payouts, Mapping) or len(payouts) > MAX_PAYOUTS:
            raise InvalidInput(f"payouts map at most {MAX_PAYOUTS} addresses to their amounts")
        outputs, amount = [], self._channel(id).amount
        for address, given in payouts.items():
            if sats := inputs.sats(given, "a payout", least=0):
                outputs.append(TxOut(sats, self._payee(address, sats, onchain).script))
        if (paid := sum(output.amount for output in outputs)) != amount:
            message = f"the payouts add up to {paid} sat, and the channel holds {amount}"
            raise InvalidInput(message, "amount_mismatch")
        return tuple(sorted(outputs, key=lambda output: (output.script, output.amount)))

    def _payee(self, address: str, sats: int, onchain: bool) -> Payment:
        return self._whole_payout(address) if onchain else self._payments(address, sats, False)[0]


def _checked(id: str) -> str:
    return inputs.text(id, "a channel's id")
