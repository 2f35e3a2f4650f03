"""What a flow declares. Shared logic asks all flows the same questions, and names none."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from arknode.actors.books import ledger
from arknode.actors.policy import Policy
from arknode.actors.rules.templates import Template, Templates
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.supervision import Root
from arknode.messages.runtime import ROOT

if TYPE_CHECKING:
    from arknode.actors.books.findings import Finding
    from arknode.actors.effects.environment import Environment
    from arknode.actors.machine import Diagram
    from arknode.actors.rules.exit_policy import ExitResolver
    from arknode.actors.rules.mirroring import Stake
    from arknode.actors.rules.routes import Route
    from arknode.actors.runtime.outbox import Handler
    from arknode.actors.runtime.turn import Turn
    from arknode.messages.actions import Action
    from arknode.messages.chain import Header
    from arknode.messages.receiver import Incoming, Verdict
    from arknode.messages.runtime import Effect, Job, Problem
    from arknode.messages.signing import Trade
    from arknode.messages.vtxo import VtxoEvent
    from arknode.protocol.outpoint import Outpoint
    from arknode.protocol.statement import Statement
    from arknode.storage.txn import View


class Rank(enum.IntEnum):
    """From the bottom. An actor calls only those below it, so calls can form no cycle."""

    VTXO = enum.auto()
    MANAGER = enum.auto()
    KEEPER = enum.auto()
    """Minds coins or ancestry, whichever operation they belong to."""
    TRANSFER = enum.auto()
    OPERATION = enum.auto()
    PLANNER = enum.auto()
    """Turns a request into an operation."""
    WALLET = enum.auto()
    STARTER = enum.auto()
    """Asks the wallet for operations, or ends them."""
    ACCOUNT = enum.auto()
    """Keeps the record of one piece of business, and pays through a starter."""
    REGISTRY = enum.auto()
    SCANNER = enum.auto()
    RESTORER = enum.auto()
    TOKENS = enum.auto()
    """Carries a token's request to any other actor."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Flow:
    """One way of moving or guarding money. Only `actors` is required."""

    actors: Callable[[Policy], Iterable[DurableActor]]
    handlers: Callable[[Environment], Mapping[type[Effect], Handler]] = lambda env: {}
    diagram: Diagram | None = None
    diagrams: tuple[Diagram, ...] = ()
    """For a flow with several machines."""
    exit_resolvers: tuple[ExitResolver, ...] = ()
    on_block: Callable[[Turn, Header], None] = lambda turn, header: None
    """Runs in the manager's turn at each new tip. It only sends mail."""
    on_coin: Callable[[Turn, Outpoint, VtxoEvent], None] = lambda turn, outpoint, event: None
    """Runs in the manager's turn after a coin has accepted an event."""
    templates: tuple[Template, ...] = ()
    """The scripts of its own that it keeps coins under."""
    knows: Mapping[str, Callable[[View, Action], bool]] = field(default_factory=dict)
    """By kind of actor: whether an operation that names it as owner is really in its hands."""
    needed: Callable[[View], Iterable[str]] = lambda view: ()
    """Transactions that its work in hand needs. The pruner keeps them, and their ancestors."""
    keeps: Callable[[View, str], bool] = lambda view, txid: False
    """The same, asked of one transaction, for a flow that can need very many."""
    will_book: Callable[[View, str], bool] = lambda view, txid: False
    """It has yet to book that transaction, so nobody else may take it for a stranger's."""
    may_book: Callable[[View, Outpoint, float], bool] = lambda view, outpoint, now: False
    """A spend of that coin which the chain shows may be one that it has yet to hear of."""
    withholds: Callable[[Turn, Incoming, Verdict], Problem | None] = lambda turn, claim, found: None
    """Why the receiver must not book the indexer's claim yet. It asks again, and only sends mail.

    Any cause but `busy` counts against the claim, so that a coin called spent ends up disputed.
    """
    returning: Callable[[View, Action], int] = lambda view, action: 0
    """Sats that a pending operation will soon make spendable, so that a payment waits for them."""
    awaited: Callable[[View], int] = lambda view: 0
    """The same, of coins that no operation holds."""
    stake: Callable[[View, Job], Stake | None] = lambda view, job: None
    """What an effect of its own gives away, so that it can be made to wait for the mirror."""
    is_quiet: Callable[[View], bool] = lambda view: True
    """False while `sync` should wait for it."""
    closer: Callable[[View], str] = lambda view: ""
    """An actor with work that must not wait for the next start. `close` tells it `Closing`."""
    checks: tuple[Callable[[View], Iterable[Finding]], ...] = ()
    """For the audit."""
    fee_reserve: Callable[[View, Policy], int] = lambda view, policy: 0
    """On-chain sats that it may need for fees, which a spend leaves unless told to take them."""
    statement: Callable[[Trade], Statement | None] = lambda trade: None
    """What it has the coins' keys sign to ask for a trade, so that a signer can tell that."""
    routes: tuple[Route, ...] = ()
    """The ways in which it can carry out a `pay`."""


class Flows:
    """All the flows of one node."""

    def __init__(self, flows: Iterable[Flow]) -> None:
        self._flows = tuple(flows)
        drawn = (each for flow in self._flows[::-1] for each in (flow.diagram, *flow.diagrams))
        self.diagrams = tuple(filter(None, drawn))
        self.templates = Templates(each for flow in self for each in flow.templates)
        self.knows = {kind: knows for flow in self for kind, knows in flow.knows.items()}

    def __iter__(self) -> Iterator[Flow]:
        return iter(self._flows)

    def actors(self, policy: Policy) -> list[DurableActor]:
        return [NodeRoot(self), *(actor for flow in self for actor in flow.actors(policy))]

    @staticmethod
    def of(turn: Turn) -> Flows:
        root = turn.actor(ROOT)
        assert isinstance(root, NodeRoot), "a node's actors run under its root"
        return root.flows


class NodeRoot(Root):
    """The top of the supervision tree, as the wallet's host hears of it."""

    def __init__(self, flows: Flows) -> None:
        super().__init__()
        self.flows = flows

    def escalated(self, turn: Turn, address: str, reason: str) -> None:
        ledger.warn_of_crashes(turn, address, reason)


class PolicyActor(DurableActor):
    """The base of actors that decide by the node's policy."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy
