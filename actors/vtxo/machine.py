"""The lifecycle of one VTXO: frozen values in, frozen values out."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.listing import carries_assets
from arknode.actors.scripts import spend_of
from arknode.actors.vtxo.timing import (
    give_up_at,
    may_ask,
    must_exit,
    overstayed,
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
    Live,
    PendingForfeit,
    Spending,
    Spent,
    State,
    Terminal,
    UnilateralExit,
)
from arknode.messages.errors import FundsLocked, Refused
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
class Step:
    coin: Coin
    notice: RefreshWanted | ExitWanted | ExpiryNear | None = None
    """For the manager."""
    reply: Forfeit | None = None


def advance(coin: Coin, event: VtxoEvent, now: int, policy: Policy) -> Step:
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
        case _, Tick() if not coin.vtxo.lock.in_balance:
            return _remind(coin, now, policy)
        case _, Tick():
            return _tick(coin, event, now, policy)
        case _, Amend():
            return _amend(coin, event)
        case _, Redate(expires_at):
            return Step(redated(coin, expires_at, now, policy))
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
        case _, ReserveSpend(signed=False) if coin.vtxo.assets:
            raise carries_assets(coin.vtxo)
        case Live(), ReserveSpend(holder) if not expired:
            return to(Spending(holder, now))
        case Live() | Expired(), ReserveSpend(holder, signed=True):
            return to(Spending(holder, now))
        case Spending(), ReserveSpend(holder) if holder == coin.holder:
            return stay
        case PendingForfeit() | Spending() as claim, Engage(holder, on) if holder == coin.holder:
            return to(replace(claim, engaged=on))
        case Forfeiting(), Engage(holder) if holder == coin.holder:
            return stay

        case Live() | Expired(), ForfeitRequest() as request:
            return _forfeit(coin, request, ())
        case PendingForfeit(held_by), ForfeitRequest(holder) as request if held_by in (
            holder,
            AUTO,
        ):
            return _forfeit(coin, request, ())
        case Forfeiting(_, round, signed), ForfeitRequest() as request if request.round == round:
            return _forfeit(coin, request, signed)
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
        case Forfeiting() | PendingForfeit(engaged=True) | Spending(engaged=True), ForceExit(
            ExitTrigger.EXPIRY
        ):
            pass  # The operator may hold a signature that would take the coin once published.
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
        return FundsLocked(message)
    return Refused(message, "wrong_state")


def _tick(coin: Coin, tick: Tick, now: int, policy: Policy) -> Step:
    level = urgency(coin.vtxo, now, policy)
    match coin.state:
        case Live() if level is Urgency.EXPIRED:
            return Step(replace(coin, state=Expired()))
        case Expired() if level is not Urgency.EXPIRED:
            return Step(replace(coin, state=Live()))
        case Live() if level is Urgency.CRITICAL and must_exit(coin, now, policy):
            return _exit(coin, ExitTrigger.EXPIRY)
        case Live() | Expired() if level is not Urgency.FINE and may_ask(coin, now, policy):
            # A VTXO must survive a wallet that never asks.
            asking = replace(coin, state=PendingForfeit(AUTO, now))
            return Step(asking, RefreshWanted(coin.vtxo.outpoint))
        case PendingForfeit() | Spending() as claim if level is Urgency.CRITICAL:
            if not overstayed(coin, claim, now):
                return Step(coin)
            if tick.late:  # The node was away, so the holder has not had its chance.
                return Step(replace(coin, state=replace(claim, since=now)))
            return _exit(coin, ExitTrigger.EXPIRY)
    return Step(coin)


def _remind(coin: Coin, now: int, policy: Policy) -> Step:
    """Only its flow can move a coin outside the balance, so it tells where another would act."""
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
    claimed = isinstance(state, PendingForfeit | Forfeiting | Spending) and state.holder != AUTO
    exiting = UnilateralExit(trigger, state if claimed else None)  # type: ignore[arg-type]
    return Step(replace(coin, state=exiting), ExitWanted(coin.vtxo.outpoint, trigger))


def _forfeit(coin: Coin, request: ForfeitRequest, signed: tuple[str, ...]) -> Step:
    psbt = build_forfeit(spend_of(coin.vtxo), request.connector, request.forfeit_script)
    state = Forfeiting(request.holder, request.round, tuple(dict.fromkeys((*signed, psbt.txid))))
    return Step(replace(coin, state=state), reply=Forfeit(psbt))


def _amend(coin: Coin, news: Amend) -> Step:
    given = ((field.name, getattr(news, field.name)) for field in fields(news))
    changes = {name: value for name, value in given if value is not None}
    if changes.pop("delay", None) is not None and not coin.vtxo.lock.in_balance:
        changes["lock"] = replace(coin.vtxo.lock, delay=news.delay)
    return Step(replace(coin, vtxo=replace(coin.vtxo, **changes)))
