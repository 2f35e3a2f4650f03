"""What VTXO actors and their manager are told, and what they say back."""

from __future__ import annotations

from arknode.messages.codec import Record, record
from arknode.messages.coins import Assets, ExitTrigger, Hold, Vtxo
from arknode.messages.disputes import Dispute
from arknode.messages.runtime import Problem
from arknode.protocol.delay import Delay
from arknode.protocol.forfeit import Connector
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt

MANAGER = "manager"
RECEIPTS = "ark.receipts"
WAKE = "wake"
"""The name of a VTXO's one timer."""


def vtxo_address(outpoint: Outpoint) -> str:
    return f"vtxo/{outpoint}"


class VtxoEvent(Record):
    __slots__ = ()


@record("vtxo.admit")
class Admit(VtxoEvent):
    vtxo: Vtxo


@record("vtxo.withdraw")
class Withdraw(VtxoEvent):
    """The commitment that made this unused VTXO has left the chain."""


@record("vtxo.tick")
class Tick(VtxoEvent):
    """Time has passed, by the clock or by the chain."""

    due: int = 0
    """When it should have come."""
    late: bool = False
    """It came long after that, so the node was away."""


@record("vtxo.reserve_forfeit")
class ReserveForfeit(VtxoEvent):
    holder: str
    adopt: bool = False
    """The holder takes it into a round, which answers the VTXO's own request for a refresh."""
    idle_until: int = 0
    """The holder has been told to wait until then."""


@record("vtxo.reserve_spend")
class ReserveSpend(VtxoEvent):
    holder: str
    signed: bool = False
    """The operator holds the payment already, so it must be finished even after expiry."""
    assets: Assets = ()
    """What the payment's packet lists for this coin, which must be all that it carries."""
    engaged: bool = False
    """The payment is submitted in this very commit, so no `Engage` follows."""


@record("vtxo.engage")
class Engage(VtxoEvent):
    """The operator is now at work on the coin."""

    holder: str
    engaged: bool = True
    """False takes that back."""


@record("vtxo.forfeit_request")
class ForfeitRequest(VtxoEvent):
    holder: str
    round: str
    connector: Connector
    forfeit_script: bytes


@record("vtxo.forfeit")
class Forfeit(Record):
    """A VTXO's answer to a forfeit request, for the signer."""

    psbt: Psbt


@record("vtxo.forfeit_confirmed")
class ForfeitConfirmed(VtxoEvent):
    commitment: str
    waived: bool = False
    """The commitment verifiably pays for the coin, although the operator asked for no forfeit."""


@record("vtxo.forfeit_undone")
class ForfeitUndone(VtxoEvent):
    commitment: str


@record("vtxo.spend_completed")
class SpendCompleted(VtxoEvent):
    txid: str


@record("vtxo.release")
class Release(VtxoEvent):
    holder: str
    refresh_failed: bool = False
    retry_at: int = 0
    """If set, its refresh is only put off until then."""


@record("vtxo.force_exit")
class ForceExit(VtxoEvent):
    trigger: ExitTrigger


@record("vtxo.exit_failed")
class ExitFailed(VtxoEvent):
    """The exit ended with nothing published."""


@record("vtxo.exit_confirmed")
class ExitConfirmed(VtxoEvent):
    txid: str


@record("vtxo.spent_elsewhere")
class SpentElsewhere(VtxoEvent):
    """A spend that the wallet did not make: signed by us, or of a coin outside the balance."""

    txid: str


@record("vtxo.fatal")
class Fatal(VtxoEvent):
    reason: str


@record("vtxo.amend")
class Amend(VtxoEvent):
    """News about the coin, not its lifecycle. None leaves a field as it is."""

    unconfirmed: bool | None = None
    swept: bool | None = None
    """Only on the evidence of the chain, since a swept coin cannot exit."""
    dispute: Dispute | None = None
    called_swept: bool | None = None
    listed_birth: int | None = None
    listed_expiry: int | None = None
    assets: Assets | None = None
    refusals: int | None = None
    delay: Delay | None = None
    """Only outside the balance, where the lock's script does not follow from its delay."""


@record("vtxo.redate")
class Redate(VtxoEvent):
    """When a coin expires: if at a height, then at ten minutes a block from here."""

    expires_at: int
    counts_blocks: bool = True


@record("vtxo.refresh_wanted")
class RefreshWanted(Record):
    outpoint: Outpoint


@record("vtxo.exit_wanted")
class ExitWanted(Record):
    outpoint: Outpoint
    trigger: ExitTrigger


@record("vtxo.recall")
class Recall(Record):
    """A coin near its expiry wants itself back from a holder that has signed nothing."""

    outpoint: Outpoint
    hold: Hold


@record("vtxo.expiry_near")
class ExpiryNear(Record):
    """From a coin outside the balance, which the wallet can neither refresh nor exit."""

    outpoint: Outpoint
    left: int
    """Seconds."""
    critical: bool


@record("manager.relay")
class Relay(Record):
    """Give each VTXO its event. With `whole`, one refusal undoes them all and is raised."""

    events: tuple[tuple[Outpoint, VtxoEvent], ...]
    whole: bool = True


@record("manager.relayed")
class Relayed(Record):
    accepted: tuple[Outpoint, ...]
    errors: dict[Outpoint, Problem]
    forfeits: tuple[Psbt, ...] = ()


@record("manager.recount")
class Recount(Record):
    """No block has come for a while, so coins that expire at a height have longer to live."""

    commitment: str = ""
    """Or the block of this commitment or ancestor has moved the expiry of the coins under it."""


@record("manager.nudge")
class Nudge(Record):
    """Wake a VTXO that kept crashing."""

    outpoint: Outpoint
