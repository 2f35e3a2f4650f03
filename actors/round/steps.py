"""What goes into a step of the round's machine, and what comes out of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from arknode.actors import machine
from arknode.actors.commands import FreeExpired as FreeExpired
from arknode.actors.commands import Tell as Tell
from arknode.actors.commands import TellCoins as TellCoins
from arknode.actors.policy import Policy
from arknode.messages.actions import Stage
from arknode.messages.chain import Block
from arknode.messages.coins import Coin, Provenance, Utxo
from arknode.messages.operator import Terms
from arknode.messages.round import Alarm, Attempt, SendForfeits
from arknode.messages.round_state import Rejection, Round
from arknode.messages.runtime import Effect, Problem
from arknode.messages.scanner import TxNews
from arknode.messages.vtxo import ForfeitRequest
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """The world as it stood before the step."""

    key: str
    now: float
    expiry_now: int
    """The time that expiry is judged by."""
    height: int
    policy: Policy
    terms: Terms
    coins: Mapping[Outpoint, Coin]
    """Those of its VTXOs that the wallet still holds."""
    deposits: Mapping[Outpoint, Utxo]
    """Likewise."""
    lapsed_deposits: Collection[Outpoint]
    """Past their timelock, so no batch takes them."""
    unsweepable: Collection[Outpoint]
    """VTXOs whose exit was declined as dust."""
    pending: bool
    """One of its operations has not ended."""
    inherited: bool
    """One of its operations came with a backup, whose original may have gone on with it."""
    will_ask: bool
    """The alarm for asking what became of it is set."""
    is_mined: Callable[[str], bool]
    """Of a commitment, as far as the store knows."""
    is_claimed: Callable[[Outpoint], bool]
    """By another actor."""
    left_over: Collection[Outpoint] = ()
    """VTXOs that it freed at their expiry, and that are not worth waiting for."""

    @property
    def address(self) -> str:
        return f"round/{self.key}"


# Events, besides the messages that are events as they stand.


class TimePassed:
    """Comes before each message."""


class StartDue:
    pass


class RegisterDue:
    pass


class DeadlinePassed:
    pass


class ParkDue:
    pass


class AskDue:
    pass


class Restarted:
    """The stream and the secret nonces died with the process."""


class Hurried:
    """The user wants it to go on now."""


@dataclass(frozen=True, slots=True)
class CallFailed:
    """A call of this session's."""

    problem: Problem


@dataclass(frozen=True, slots=True)
class AskFailed:
    problem: Problem


@dataclass(frozen=True, slots=True)
class CheckFailed:
    """A step was refused, by a check or by the books, and all of it was taken back."""

    problem: Problem


@dataclass(frozen=True, slots=True)
class Undone:
    """The answer to `Undo`, unless the round's outputs are in use."""

    attempt: Attempt
    news: TxNews


# Commands, besides effects. Those that name no operation are for all of the round's.


@dataclass(frozen=True, slots=True)
class SetAlarm:
    alarm: Alarm
    seconds: float


@dataclass(frozen=True, slots=True)
class CancelAlarm:
    alarm: Alarm


@dataclass(frozen=True, slots=True)
class Warn:
    problem: Problem
    outpoints: tuple[Outpoint, ...]


@dataclass(frozen=True, slots=True)
class Advance:
    stage: Stage
    txid: str = ""


@dataclass(frozen=True, slots=True)
class Park:
    waiting_for: str


@dataclass(frozen=True, slots=True)
class HandBack:
    """To the wallet, which frees their coins or tries again."""

    problem: Problem
    rejection: Rejection


@dataclass(frozen=True, slots=True)
class FailOperations:
    """Although their signatures are out."""

    problem: Problem


class EnsureReserved:
    """Refused if a VTXO is no longer its operation's, and cannot be made so."""


@dataclass(frozen=True, slots=True)
class FreeDeposit:
    utxo: Utxo


@dataclass(frozen=True, slots=True)
class Claim:
    """Refused if an output is another's. Inputs are taken over from whoever had to give them up."""

    outputs: tuple[Outpoint, ...]
    inputs: tuple[Outpoint, ...] = ()


@dataclass(frozen=True, slots=True)
class Unclaim:
    outpoints: tuple[Outpoint, ...]


@dataclass(frozen=True, slots=True)
class Forfeit:
    """Have these VTXOs give their forfeits, and send them along with what `send` has."""

    requests: tuple[tuple[Outpoint, ForfeitRequest], ...]
    send: SendForfeits


@dataclass(frozen=True, slots=True)
class StorePath:
    provenance: Provenance


@dataclass(frozen=True, slots=True)
class Watch:
    txid: str


@dataclass(frozen=True, slots=True)
class ShareWatch:
    """Have the coins under a commitment follow it, whatever becomes of the round."""

    txid: str


@dataclass(frozen=True, slots=True)
class PassOn:
    """News of a commitment, for the coins under it."""

    news: TxNews


@dataclass(frozen=True, slots=True)
class Unwatch:
    txid: str


@dataclass(frozen=True, slots=True)
class PlaceCommitment:
    txid: str
    block: Block


@dataclass(frozen=True, slots=True)
class Adopt:
    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Undo:
    attempt: Attempt
    news: TxNews


class Retire:
    """The last command of all."""


Command = (
    Effect
    | Tell
    | SetAlarm
    | CancelAlarm
    | Warn
    | Advance
    | Park
    | HandBack
    | FailOperations
    | EnsureReserved
    | TellCoins
    | FreeExpired
    | FreeDeposit
    | Claim
    | Unclaim
    | Forfeit
    | StorePath
    | Watch
    | ShareWatch
    | PassOn
    | Unwatch
    | PlaceCommitment
    | Adopt
    | Undo
    | Retire
)
Step = machine.Step[Round, Command]


def step(round: Round, *commands: Command) -> Step:
    return machine.Step(round, commands)


def first(*commands: Command, then: Step) -> Step:
    return step(then.state, *commands, *then.commands)
