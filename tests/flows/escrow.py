"""A hash-locked escrow: a whole flow, of which the source knows nothing.

The wallet pays into a script that it can spend off chain only with a preimage. Without one, the
money comes back on chain before the coin expires.
"""

import hashlib
from dataclasses import dataclass, replace

from arknode import ExitResolver, Refused, Sweepable
from arknode.actors.books import ledger, transfers
from arknode.actors.effects.spending import Witness
from arknode.actors.flow import PolicyActor
from arknode.actors.rules.templates import Template
from arknode.actors.scripts import current_lock
from arknode.host import Finding, Flow, Machine, OperationEnded, Record, Step, pay, record
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Lock, Purpose
from arknode.messages.exit import Exit, Target
from arknode.messages.recovery import RECOVERY, Keep
from arknode.messages.round import Output
from arknode.messages.transfer import LeafInput, Plan, TransferEnded
from arknode.messages.wallet import WALLET, Submit
from arknode.protocol.address import ArkAddress
from arknode.protocol.closure import Closure
from arknode.protocol.exit import exit_coin
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import push
from arknode.protocol.vtxo_script import tree_of
from arknode.storage.coins import find_custom
from arknode.storage.runtime import STATES

ESCROW = "escrow"
PREIMAGES = {}
"""The host's own safe, by hash. Nothing in it enters the store."""
OP_SHA256, OP_EQUAL = b"\xa8", b"\x87"


def hide(preimage):
    digest = hashlib.sha256(preimage).digest()
    PREIMAGES[digest] = preimage
    return digest


def address_of(digest):
    return f"{ESCROW}/{digest.hex()}"


@record("test.escrow.preimage")
class Preimage(Witness):
    digest: bytes

    def reveal(self, env):
        return (PREIMAGES[self.digest],)


@record("test.escrow.deal")
class Deal(Record):
    digest: bytes
    amount: int
    own: Lock
    coin: Outpoint | None = None

    @property
    def tree(self):
        condition = OP_SHA256 + push(self.digest) + OP_EQUAL
        owner, signer = self.own.owner, self.own.signer
        return tree_of(
            Closure((owner, signer), condition=condition), Closure((owner,), self.own.delay)
        )


@record("test.escrow.funding")
class Funding(Record):
    deal: Deal


@record("test.escrow.locked")
class Locked(Record):
    deal: Deal


@record("test.escrow.releasing")
class Releasing(Record):
    deal: Deal


@record("test.escrow.closed")
class Closed(Record):
    deal: Deal


@record("test.escrow.open")
class Open(Record):
    amount: int


@record("test.escrow.release")
class Release(Record):
    pass


@record("test.escrow.at_risk")
class AtRisk(Record):
    pass


@record("test.escrow.gone")
class Gone(Record):
    pass


@dataclass(frozen=True)
class Funded:
    coin: Outpoint | None


MACHINE = Machine(
    ESCROW,
    "Escrow",
    {
        Funding: ("funding", "the wallet is paying into it"),
        Locked: ("locked", "waiting for the preimage"),
        Releasing: ("releasing", "the preimage is shown"),
        Closed: ("closed", "released, refunded, or never funded"),
    },
    starts=Funding | Locked,
    ends=Closed,
)


@MACHINE.on(Funding, Funded, to={Locked: "paid", Closed: "not paid"})
def _funded(state, event, facts):
    if event.coin is None:
        return Step(Closed(state.deal))
    deal = replace(state.deal, coin=event.coin)
    return Step(Locked(deal), (Keep(deal.coin, deal.tree.scripts, template=ESCROW),))


@MACHINE.on(Locked, Release, to={Releasing: "asked"})
def _release(state, event, facts):
    return Step(Releasing(state.deal), (event,))


@MACHINE.on(Releasing, TransferEnded, to={Closed: "finalized", Locked: "refused"})
def _released(state, event, facts):
    return Step(Locked(state.deal) if event.problem else Closed(state.deal))


@MACHINE.on(Locked, AtRisk)
def _refund(state, event, facts):
    return Step(state, (Submit(Exit((Target(state.deal.coin, ESCROW),))),))


@MACHINE.on(Locked | Releasing, Gone, to={Closed: "its coin is spent"})
def _gone(state, event, facts):
    return Step(Closed(state.deal))


MACHINE.ignore(Release | TransferEnded | AtRisk | Gone)


class EscrowActor(PolicyActor):
    kind = ESCROW

    @classmethod
    def label(cls, state):
        return MACHINE.label(state) if state else "-"

    def receive(self, turn, message):
        match message:
            case Open(amount) if turn.state is None:
                deal = Deal(bytes.fromhex(turn.key), amount, current_lock(turn.txn, Purpose.VTXO))
                to = ArkAddress.of(Network.REGTEST, deal.own.signer, deal.tree.output_key)
                pay(turn, to.encode(), amount, key=turn.address)
                turn.become(Funding(deal))
            case Open():
                pass
            case Deal():  # From an export.
                turn.become(turn.state or Locked(message))
            case _ if turn.state is None:
                raise Refused(f"there is no escrow {turn.key}")
            case OperationEnded(id, _, status):
                paid = status is Status.SUCCESSFUL
                self._advance(turn, Funded(ledger.get(turn.txn, id).outputs[0] if paid else None))
            case _:
                self._advance(turn, message)

    def _advance(self, turn, event):
        step = MACHINE.advance(turn.state, event, None)
        turn.become(step.state)
        for command in step.commands:
            match command:
                case Keep():
                    turn.call(RECOVERY, command)
                case Submit():
                    turn.tell(WALLET, command)
                case Release():
                    self._release(turn, step.state.deal)

    def _release(self, turn, deal):
        keys, leaves = ((deal.own.owner, deal.own.key),), deal.tree.scripts
        coin = LeafInput(deal.coin, deal.amount, leaves, leaves[0], keys, Preimage(deal.digest))
        home = Output(deal.amount, current_lock(turn.txn, Purpose.VTXO).script)
        plan = Plan((), (home,), transfers.checkpoint_script(turn.txn, self._policy), (coin,))
        action = Action(turn.fresh_id(), Kind.RECEIVE, int(turn.now))
        transfers.start(turn, action, plan, watcher=turn.address)


def states(view):
    return STATES.values(view, f"{ESCROW}/")


def deal_at(view, outpoint):
    return next(state.deal for state in states(view) if state.deal.coin == outpoint)


class EscrowTemplate(Template):
    kind = ESCROW
    terms = Deal

    def at_risk(self, turn, outpoint):
        turn.tell(address_of(deal_at(turn.txn, outpoint).digest), AtRisk())

    def spent(self, turn, outpoint):
        turn.tell(address_of(deal_at(turn.txn, outpoint).digest), Gone())

    def export(self, view, outpoint):
        return deal_at(view, outpoint)

    def reinstate(self, turn, entry, terms):
        turn.call(address_of(terms.digest), terms)


class Refund(ExitResolver):
    kinds = (ESCROW,)

    def resolve(self, view, target):
        deal = deal_at(view, target.outpoint)
        coin = exit_coin(deal.coin, deal.amount, deal.tree, [deal.own.owner])
        return Sweepable(coin, {deal.own.owner: deal.own.key})


def check_kept(view):
    for state in states(view):
        if isinstance(state, Locked) and not find_custom(view, state.deal.coin):
            yield Finding("unowned", address_of(state.deal.digest), "its coin is not kept")


FLOW = Flow(
    actors=lambda policy: [EscrowActor(policy)],
    diagram=MACHINE.diagram,
    templates=(EscrowTemplate(),),
    exit_resolvers=(Refund(),),
    checks=(check_kept,),
)
