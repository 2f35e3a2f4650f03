"""The lifecycle of one VTXO: frozen values in, frozen values out."""

from __future__ import annotations

from dataclasses import dataclass, fields

from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.listing import carries_assets
from arknode.actors.scripts import spend_of
from arknode.actors.vtxo.timing import (
    GRACE,
    can_exit,
    exit_at,
    give_up_at,
    may_ask,
    must_exit,
    must_recall,
    noticed,
    only_reminds,
    redated,
    reminder_at,
    turned_away,
)
from arknode.messages.coins import (
    AUTO,
    Coin,
    ExitTrigger,
    Expired,
    Failed,
    Forfeited,
    Forfeiting,
    Hold,
    Live,
    PendingForfeit,
    Spending,
    Spent,
    State,
    Terminal,
    UnilateralExit,
)
from arknode.messages.errors import FundsLocked, Refused
from arknode.messages.frozen import replace
from arknode.messages.vtxo import (
    Amend,
    Engage,
    ExitConfirmed,
    ExitFailed,
    ExitWanted,
    ExpiryNear,
    Fatal,
    ForceExit,
    Forfeit,
    ForfeitConfirmed,
    ForfeitRequest,
    ForfeitUndone,
    Recall,
    Redate,
    RefreshWanted,
    Release,
    ReserveForfeit,
    ReserveSpend,
    SpendCompleted,
    SpentElsewhere,
    Tick,
    VtxoEvent,
)
from arknode.protocol.forfeit import build_forfeit

CLAIMS = (ReserveForfeit, ReserveSpend, Engage, ForfeitRequest, ForceExit)
FOR_ANY_COIN = (Tick, Redate, Amend, SpentElsewhere)
"""The other events are the wallet's own doing, so they are only for coins in the balance."""


@dataclass(frozen=True, slots=True)
class Facts:
    """What a coin needs of the books when it wakes."""

    holder_unsigned: bool = False
    exit_affordable: bool = False
    """The exit that could not start for want of fee coins may start now."""


_NO_FACTS = Facts()


@dataclass(frozen=True, slots=True)
class Step:
    coin: Coin
    notice: RefreshWanted | Recall | ExitWanted | ExpiryNear | None = None
    """For the manager."""
    reply: Forfeit | None = None


def advance(
    coin: Coin, event: VtxoEvent, now: int, policy: Policy, facts: Facts = _NO_FACTS
) -> Step:
    """Raises `Refused` for an event that the state does not allow."""

    def to(state: State | Terminal) -> Step:
        return Step(replace(coin, state=state))

    state, stay = coin.state, Step(coin)
    expired = urgency(coin.vtxo, now, policy) is Urgency.EXPIRED
    free = Expired() if expired else Live()
    match state, event:
        case Forfeited(commitment, earlier), ForfeitUndone(undone) if undone == commitment:
            return to(earlier)
        case Forfeited() | Spent() | Failed(), _:
            if not isinstance(event, CLAIMS):
                return stay
        case _, Tick() if only_reminds(coin, policy):
            return _remind(coin, now, policy)
        case _, Tick():
            return _tick(coin, event, now, policy, facts)
        case _, Amend():
            return _amend(coin, event)
        case _, Redate() as news:
            return Step(redated(coin, news, now, policy))
        case _, SpentElsewhere(txid):
            return to(Spent(txid))
        case UnilateralExit(), Fatal():
            return stay
        case _, Fatal(reason):
            return to(Failed(reason))

        case Live() | Expired(), ReserveForfeit(holder, idle_until=until):
            return to(PendingForfeit(holder, min(until, give_up_at(coin)) if until else now))
        case PendingForfeit(held_by), ReserveForfeit(holder, adopt=True) if held_by == AUTO:
            return to(PendingForfeit(holder, now))
        case PendingForfeit() | Forfeiting(), ReserveForfeit(holder) if holder == coin.holder:
            return stay  # A retry, not a rival.
        case _, ReserveSpend(signed=False, assets=listed) if listed != coin.vtxo.assets:
            raise carries_assets(coin.vtxo)
        case Live(), ReserveSpend(holder, engaged=on) if not expired:
            return to(Spending(holder, now, on))
        case Live() | Expired(), ReserveSpend(holder, signed=True, engaged=on):
            return to(Spending(holder, now, on))
        case Spending() as claim, ReserveSpend(holder, engaged=on) if holder == coin.holder:
            return to(replace(claim, engaged=claim.engaged or on))
        case PendingForfeit() | Spending() as claim, Engage(holder, on) if holder == coin.holder:
            return to(replace(claim, engaged=on))
        case Forfeiting(), Engage(holder) if holder == coin.holder:
            return stay

        case Live() | Expired(), ForfeitRequest() as request:
            return _forfeit(coin, request, (), now)
        case PendingForfeit(held_by, since), ForfeitRequest(holder) as request if held_by in (
            holder,
            AUTO,
        ):
            return _forfeit(coin, request, (), since)
        case Forfeiting(_, round, signed, since), ForfeitRequest() as again if again.round == round:
            return _forfeit(coin, again, signed, since)
        case Forfeiting() | UnilateralExit() as earlier, ForfeitConfirmed(commitment):
            return to(Forfeited(commitment, earlier))
        case PendingForfeit() as earlier, ForfeitConfirmed(commitment, waived) if expired or waived:
            return to(Forfeited(commitment, earlier))  # It joined the round without a forfeit.
        case _, ForfeitUndone():
            return stay

        case Spending() | UnilateralExit(), SpendCompleted(txid):
            return to(Spent(txid))
        case Expired(), SpendCompleted():
            return stay

        case _, Release(holder) if holder != coin.holder or not holder:
            return stay
        case UnilateralExit(trigger), Release():
            return to(UnilateralExit(trigger))
        case _, Release() as release if release.refresh_failed or release.retry_at:
            return Step(turned_away(replace(coin, state=free), release, now, policy))
        case _, Release():
            return to(free)

        case UnilateralExit(), ForceExit(trigger):
            return Step(coin, ExitWanted(coin.vtxo.outpoint, trigger))
        case Live() | PendingForfeit() | Forfeiting() | Spending(), ForceExit(trigger):
            return _exit(coin, trigger)
        case UnilateralExit(trigger, claim), ExitFailed():
            barred = coin.exit_barred or trigger is ExitTrigger.EXPIRY
            return Step(replace(coin, state=claim or free, exit_barred=barred))
        case UnilateralExit(), ExitConfirmed(txid):
            return to(Spent(txid))
        case _, ExitFailed() | ExitConfirmed():
            return stay
    raise refusal(coin, event, expired)


def refusal(coin: Coin, event: VtxoEvent, expired: bool) -> Refused:
    name = "Expired" if expired and isinstance(coin.state, Live) else type(coin.state).__name__
    held = f", held by operation {coin.holder}" if coin.holder else ""
    message = f"VTXO {coin.vtxo.outpoint} is {name}{held}, and refuses {type(event).__name__}"
    busy = coin.holder or isinstance(coin.state, UnilateralExit)
    if busy and isinstance(event, CLAIMS):
        shown_by = f"`arknode status {coin.holder}`" if coin.holder else "`arknode exits`"
        return FundsLocked(message if coin.holder == AUTO else f"{message}: see {shown_by}")
    if name == "Expired":
        message += ": `arknode refresh` recovers it"
    return Refused(message, "wrong_state")


def _tick(coin: Coin, tick: Tick, now: int, policy: Policy, facts: Facts) -> Step:
    level = urgency(coin.vtxo, now, policy)
    if level is Urgency.CRITICAL or (level is Urgency.EXPIRED and isinstance(coin.state, Hold)):
        coin = noticed(coin, now, tick.late)
    if facts.exit_affordable:
        coin = replace(coin, exit_barred=False)
    match coin.state:
        case Live() if level is Urgency.EXPIRED:
            return Step(replace(coin, state=Expired()))
        case Expired() if level is not Urgency.EXPIRED:
            return Step(replace(coin, state=Live()))
        case Live() | Expired() if level >= Urgency.CRITICAL and must_exit(coin, now, policy):
            return _exit(coin, ExitTrigger.EXPIRY)
        case Live() | Expired() if level is not Urgency.FINE and may_ask(coin, now, policy):
            # A VTXO must survive a wallet that never asks.
            asking = replace(coin, state=PendingForfeit(AUTO, now))
            return Step(asking, RefreshWanted(coin.vtxo.outpoint))
        case hold if isinstance(hold, Hold) and level >= Urgency.CRITICAL:
            return _outrank(coin, hold, now, facts)
    return Step(coin)


def _outrank(coin: Coin, hold: Hold, now: int, facts: Facts) -> Step:
    """The deadline comes before any holder, and a signature that is out does not stop an exit.

    A forfeit counts only with its commitment, and a checkpoint only with its payment. The holder
    has those paths, and books whichever confirms.
    """
    leaves_at = exit_at(coin, hold, now)
    is_up = now >= leaves_at and can_exit(coin, now)
    unheeded = is_up and now > max(leaves_at, hold.since) + GRACE
    if facts.holder_unsigned and not unheeded and (is_up or must_recall(coin, hold, now)):
        return Step(coin, Recall(coin.vtxo.outpoint, hold))
    return _exit(coin, ExitTrigger.EXPIRY) if is_up else Step(coin)


def _remind(coin: Coin, now: int, policy: Policy) -> Step:
    """It tells where another coin would act."""
    level, left = urgency(coin.vtxo, now, policy), coin.vtxo.expires_at - now
    if level is Urgency.EXPIRED:
        coin = replace(coin, state=Expired())
    elif isinstance(coin.state, Expired):
        coin = replace(coin, state=Live(), reminded_left=None)
    at = reminder_at(coin, policy)
    if at is None or now < at:
        return Step(coin)
    notice = ExpiryNear(coin.vtxo.outpoint, left, level >= Urgency.CRITICAL)
    return Step(replace(coin, reminded_left=left), notice)


def _exit(coin: Coin, trigger: ExitTrigger) -> Step:
    state = coin.state
    hold = state if isinstance(state, Hold) and state.holder != AUTO else None
    exiting = UnilateralExit(trigger, hold)
    return Step(replace(coin, state=exiting), ExitWanted(coin.vtxo.outpoint, trigger))


def _forfeit(coin: Coin, request: ForfeitRequest, signed: tuple[str, ...], since: int) -> Step:
    psbt = build_forfeit(spend_of(coin.vtxo), request.connector, request.forfeit_script)
    forfeits = tuple(dict.fromkeys((*signed, psbt.txid)))
    state = Forfeiting(request.holder, request.round, forfeits, since)
    return Step(replace(coin, state=state), reply=Forfeit(psbt))


def _amend(coin: Coin, news: Amend) -> Step:
    given = ((field.name, getattr(news, field.name)) for field in fields(news))
    changes = {name: value for name, value in given if value is not None}
    if changes.pop("delay", None) is not None and not coin.vtxo.lock.in_balance:
        changes["lock"] = replace(coin.vtxo.lock, delay=news.delay)
    return Step(replace(coin, vtxo=replace(coin.vtxo, **changes)))
