"""Intent packages, and a round's talk with the wallet and the operator."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from arknode.messages.codec import Record, record
from arknode.messages.coins import Assets, Lock, Provenance, Vtxo
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.runtime import Lane, LiveEffect, Problem, Retry
from arknode.messages.signing import Replacement, Trade
from arknode.protocol.assets import carrying_output
from arknode.protocol.branch import Branch
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import TxOut

ROUNDS = "rounds"


@dataclass(frozen=True, slots=True)
class Input:
    outpoint: Outpoint
    amount: int
    lock: Lock


@dataclass(frozen=True, slots=True)
class Output:
    amount: int
    script: bytes
    onchain: bool = False
    replaces: tuple[Outpoint, ...] = ()
    piece: int = 0
    """Tells apart outputs that replace the same coins, or that replace none and share a script."""
    payment: bool = False
    assets: Assets = ()
    """All that the one coin it replaces carries."""

    @property
    def txout(self) -> TxOut:
        return TxOut(self.amount, self.script)


def intent_outputs(inputs: Iterable[Input], outputs: Sequence[Output]) -> list[TxOut]:
    """A proof's outputs, with the packet that takes each asset to its new coin.

    Asset coins share no intent with on-chain outputs, so each `vout` holds in the leaf too.
    """
    vins = {coin.outpoint: vin for vin, coin in enumerate(inputs, 1)}
    vouts = {vins[out.replaces[0]]: vout for vout, out in enumerate(outputs) if out.assets}
    packet = carrying_output({vin: dict(outputs[at].assets) for vin, at in vouts.items()}, vouts)
    return [*(output.txout for output in outputs), *([packet] if packet else [])]


def trade_of(inputs: Iterable[Input], outputs: Sequence[Output], round: str) -> Trade:
    coins = tuple((coin.outpoint, coin.amount) for coin in inputs)
    offchain = tuple(output.txout for output in outputs if not output.onchain)
    return Trade(coins, offchain, tuple(out.txout for out in outputs if out.onchain), round)


@record("round.package")
class Package(Record):
    """One action's part of an intent, accepted or refused whole. Answered with `Accepted`."""

    action: str
    deposits: tuple[Input, ...]
    forfeits: tuple[Input, ...]
    outputs: tuple[Output, ...]
    max_fee: int
    delay: float | None = None
    """If set, it waits that long and shares its round with no other package."""
    unverified: tuple[Input, ...] = ()
    """Coins paid to us that we could not verify, and so do not hold, to be swapped for new ones."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.deposits + self.forfeits + self.unverified

    @property
    def fee(self) -> int:
        return sum(coin.amount for coin in self.inputs) - sum(out.amount for out in self.outputs)


@record("round.accepted")
class Accepted(Record):
    round: str
    """Its address."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """A commitment that could confirm and complete the round."""

    txid: str
    outpoints: tuple[Outpoint, ...]
    """Where each of its outputs is."""
    outputs: tuple[Output, ...]
    """As they then were: a later attempt may have to pay a higher fee."""
    dead: bool = False


@dataclass(frozen=True, slots=True)
class Refusal:
    """What an operator's "no" to an intent tells of the way around it."""

    coin: str = ""
    """The one that it blames, if it names any."""
    expiry_gap: int = 0
    """If set, it takes no coin that has more seconds left than this."""
    shared: bool = False
    """The intent held several packages."""


@record("round.fee_raised")
class FeeRaised(Record):
    """Asks the wallet to make signed packages pay that much in all. It answers with `NewOutputs`
    or `Unaffordable`."""

    round: str
    packages: tuple[Package, ...]
    fee: int


@record("round.new_outputs")
class NewOutputs(Record):
    outputs: dict[str, tuple[Output, ...]]
    """By action."""


@record("round.unaffordable")
class Unaffordable(Record):
    problem: Problem


@record("rounds.state")
class Rounds(Record):
    assembling: str = ""


class Alarm(enum.StrEnum):
    START = "start"
    REGISTER = "register"
    DEADLINE = "deadline"
    PARK = "park"
    ASK = "ask"


@record("round.wake")
class Wake(Record):
    alarm: Alarm


@record("round.crashing")
class Crashing(Record):
    """From its supervisor: a message that it was counting on may have become a dead letter."""

    round: str
    problem: Problem


class SessionEffect(LiveEffect):
    """A step of one connection to the operator. Each answers with `Heard`, if at all."""

    __slots__ = ()
    LANE = Lane.BATCH

    round: str
    session: int


@record("round.listen")
class Listen(SessionEffect):
    round: str
    session: int
    inputs: tuple[Outpoint, ...]
    cosigns: bool


@record("round.register", version=2)
class Register(SessionEffect):
    round: str
    session: int
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    digest: str
    look_up: tuple[Outpoint, ...] = ()
    """Coins whose fee or assets are to be checked against the indexer first."""

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        return fields  # The last one had another name.


@record("round.ask_waiver")
class AskWaiver(LiveEffect):
    """From when would the operator take this coin without a forfeit? Answered with `Waiver`."""

    LANE = Lane.INDEXER

    outpoint: Outpoint


@record("round.waiver")
class Waiver(Record):
    at: int | None


@record("round.ack")
class Ack(SessionEffect):
    RETRY = Retry.BRIEFLY

    round: str
    session: int
    intent: str


@record("round.send_nonces")
class SendNonces(SessionEffect):
    round: str
    session: int
    batch: str
    branch: Branch
    replacement: Replacement | None = None


@record("round.sign_tree")
class SignTree(SessionEffect):
    round: str
    session: int
    batch: str
    nonces: dict[str, dict[bytes, bytes]]


@record("round.check_unseen")
class CheckUnseen(SessionEffect):
    """Answered with `wanted`, if the chain has never heard of the commitment."""

    RETRY = Retry.FOREVER  # For as long as its session lasts.

    round: str
    session: int
    txid: str
    wanted: Record


@record("round.send_forfeits")
class SendForfeits(SessionEffect):
    RETRY = Retry.BRIEFLY
    LIVE = False  # Safe to repeat, and a restart in time still saves the batch.

    round: str
    session: int
    inputs: tuple[Input, ...]
    forfeits: tuple[Psbt, ...]
    commitment: Psbt | None
    replacement: Replacement | None = None


@record("round.hang_up")
class HangUp(SessionEffect):
    round: str
    session: int
    withdraw: tuple[Input, ...] = ()
    """The inputs of an intent that may still be queued."""


@record("round.heard")
class Heard(Record):
    session: int
    news: Record


@record("round.listening")
class Listening(Record):
    cosigner: bytes


@record("round.registered")
class Registered(Record):
    intent: str


@record("round.rejected")
class Rejected(Record):
    """Registration failed. `number` is the operator's code, or None if no answer came."""

    problem: Problem
    number: int | None
    terms: Terms | None = None
    least_fee: int = 0
    refusal: Refusal | None = None


@record("round.repriced", version=2)
class Repriced(Record):
    """Nothing was registered, since the indexer gives these coins another fee or other assets."""

    vtxos: tuple[Vtxo, ...]

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        return [[]]  # The next try looks them up again.


@record("round.tree_proposed")
class TreeProposed(Record):
    batch: str
    commitment: str
    nodes: tuple[str, ...]


@record("round.nonces_in")
class NoncesIn(Record):
    batch: str
    nonces: dict[str, dict[bytes, bytes]]


@record("round.forfeits_wanted")
class ForfeitsWanted(Record):
    batch: str
    commitment: str
    signatures: dict[str, bytes]
    connectors: tuple[tuple[str, tuple[str, ...]], ...]
    """Each node with its topics, which for a leaf name its VTXO."""
    unseen: bool = False
    """The chain source was asked, and does not know the commitment."""


@record("round.hung_up")
class HungUp(Record):
    pass


@record("round.ask_standing")
class AskStanding(LiveEffect):
    """What became of the inputs? Answered with `Standing`."""

    LANE = Lane.INDEXER

    round: str
    vtxos: tuple[Outpoint, ...]
    outputs: tuple[Output, ...]
    attempts: tuple[str, ...]
    dead: tuple[str, ...]
    opened_at: int
    opened_height: int
    cosigned: tuple[str, ...] = ()


@record("round.standing")
class Standing(Record):
    visible: bool
    """The chain source knows one of our commitments."""
    spent: tuple[IndexedVtxo, ...] = ()
    found: Attempt | None = None
    """A commitment that we did not see through, and that verifiably pays our outputs."""
    provenance: Provenance | None = None
    on_chain: tuple[Outpoint, ...] = ()
    """Inputs whose own transaction is in a block."""
    unlisted: str = ""
    """A commitment that we cosigned is out, and the indexer has yet to show our coins in it."""
