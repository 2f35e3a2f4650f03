from dataclasses import replace

import pytest

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.vtxo.machine import Facts, advance
from arknode.actors.vtxo.timing import next_wake
from arknode.messages import coins as s
from arknode.messages import vtxo as e
from arknode.messages.errors import FundsLocked, Refused
from arknode.protocol.forfeit import Connector
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from tests.actors.vtxo.coins import SCRIPT, before_expiry, vtxo

FRESH, DUE, CRITICAL, EXPIRED = (before_expiry(blocks) for blocks in (500, 100, 20, 0))
MANUAL, EXPIRY, FRAUD = s.ExitTrigger.MANUAL, s.ExitTrigger.EXPIRY, s.ExitTrigger.FRAUD
FORFEITING = s.Forfeiting("me", "round/1", ())
STATES = {
    "Live": s.Live(),
    "Pending": s.PendingForfeit("me", 0),
    "Forfeiting": FORFEITING,
    "Spending": s.Spending("me", 0),
    "Exit": s.UnilateralExit(MANUAL, FORFEITING),
    "Expired": s.Expired(),
    "Forfeited": s.Forfeited("c", FORFEITING),
    "Spent": s.Spent("t"),
    "Failed": s.Failed("why"),
}
NAMES = {type(state): name for name, state in STATES.items()}
NOTICES = {type(None): "", e.RefreshWanted: "+ask", e.ExitWanted: "+exit"}


def request(holder="me", round="round/1", vout=0):
    connector = Connector(Outpoint.of("cd" * 32, vout), TxOut(330, SCRIPT))
    return e.ForfeitRequest(holder, round, connector, SCRIPT)


EVENTS = {
    "due": e.Tick(),
    "critical": e.Tick(),
    "expired": e.Tick(),
    "reserve_forfeit": e.ReserveForfeit("me"),
    "rival_forfeit": e.ReserveForfeit("rival", adopt=True),
    "reserve_spend": e.ReserveSpend("me"),
    "rival_spend": e.ReserveSpend("rival"),
    "request": request(),
    "rival_request": request("rival", "round/2"),
    "confirmed": e.ForfeitConfirmed("c"),
    "completed": e.SpendCompleted("t"),
    "release": e.Release("me"),
    "rival_release": e.Release("rival"),
    "force_exit": e.ForceExit(MANUAL),
    "exit_failed": e.ExitFailed(),
    "exit_confirmed": e.ExitConfirmed("t"),
    "elsewhere": e.SpentElsewhere("t"),
    "fatal": e.Fatal("why"),
}
# "-" is no change and "no" a refusal. The last column stands for each of the terminal states.
TABLE = """
event           Live        Pending    Forfeiting Spending  Exit       Expired     Terminal
due             Pending+ask -          -          -         -          Live        -
critical        Exit+exit   Exit+exit  Exit+exit  Exit+exit -          Live        -
expired         Expired     -          -          -         -          Pending+ask -
reserve_forfeit Pending     -          -          no        no         Pending     no
rival_forfeit   Pending     no         no         no        no         Pending     no
reserve_spend   Spending    no         no         -         no         no          no
rival_spend     Spending    no         no         no        no         no          no
request         Forfeiting  Forfeiting Forfeiting no        no         Forfeiting  no
rival_request   Forfeiting  no         no         no        no         Forfeiting  no
confirmed       no          no         Forfeited  no        Forfeited  no          -
completed       no          no         no         Spent     Spent      -           -
release         -           Live       Live       Live      Exit       -           -
rival_release   -           -          -          -         -          -           -
force_exit      Exit+exit   Exit+exit  Exit+exit  Exit+exit -+exit     no          no
exit_failed     -           -          -          -         Forfeiting -           -
exit_confirmed  -           -          -          -         Spent      -           -
elsewhere       Spent       Spent      Spent      Spent     Spent      Spent       -
fatal           Failed      Failed     Failed     Failed    -          Failed      -
"""
PAIRS = [
    (state, event, outcome)
    for event, *outcomes in map(str.split, TABLE.strip().splitlines()[1:])
    for state, outcome in zip(STATES, [*outcomes, outcomes[-1], outcomes[-1]], strict=True)
]


def step(state, event, now=FRESH, coin=None, **history):
    return advance(s.Coin(coin or vtxo(), state, **history), event, now, Policy())


def just_failed(now):
    return {"refresh_failures": 1, "refresh_failed_at": now - 1}


@pytest.mark.rule("V1", "V5", "V6", "V7", "V8", "V14")
@pytest.mark.parametrize(("state", "event", "expected"), PAIRS)
def test_every_state_meets_every_event(state, event, expected):
    usual = EXPIRED if state == "Expired" else FRESH
    now = {"due": DUE, "critical": CRITICAL, "expired": EXPIRED}.get(event, usual)
    history = {**just_failed(now), "critical_since": now - BLOCK} if event == "critical" else {}
    try:
        after = step(STATES[state], EVENTS[event], now, **history)
    except Refused:
        outcome = "no"
    else:
        name = "-" if after.coin.state == STATES[state] else NAMES[type(after.coin.state)]
        outcome = name + NOTICES[type(after.notice)]
    assert outcome == expected


@pytest.mark.rule("V5")
def test_refusal_names_the_coin_its_state_and_its_holder():
    with pytest.raises(FundsLocked, match=f"{vtxo().outpoint} is Spending, held by operation me"):
        step(STATES["Spending"], e.ReserveForfeit("rival"))


@pytest.mark.rule("V6")
@pytest.mark.parametrize("state", ["Pending", "Forfeiting", "Spending"])
def test_release_after_expiry_gives_an_expired_coin(state):
    assert step(STATES[state], e.Release("me"), EXPIRED).coin.state == s.Expired()


@pytest.mark.rule("V7")
def test_repeated_request_gets_the_same_forfeit_and_each_one_is_remembered():
    first = step(s.Live(), request())
    again = step(first.coin.state, request())
    other = step(again.coin.state, request(vout=1))
    assert again == first
    assert other.coin.state.forfeits == (first.reply.psbt.txid, other.reply.psbt.txid)


def wake_until_it_acts(coin, now, unsigned=False):
    """By its own timer alone. Gives the blocks that it then has left, and what it asks for."""
    while True:
        now = next_wake(coin, now, Policy())
        after = advance(coin, e.Tick(), now, Policy(), Facts(unsigned))
        if after.notice:
            return (EXPIRED - now) // BLOCK, after
        coin = after.coin


@pytest.mark.rule("V8", "V13")
@pytest.mark.parametrize(
    ("state", "left"),
    [
        (FORFEITING, 35),
        (s.Spending("me", 0, True), 35),
        (s.PendingForfeit("me", 0, True), 17),  # A running batch gets until the last call.
        (s.Spending("me", before_expiry(35), True), 24),  # A third of what it could spare.
    ],
)
def test_coin_exits_in_time_whatever_its_holder_has_signed(state, left):
    blocks, after = wake_until_it_acts(s.Coin(vtxo(), state), FRESH)
    assert (blocks, after.coin.state) == (left, s.UnilateralExit(EXPIRY, state))


@pytest.mark.rule("V8", "O2")
def test_holder_that_has_signed_nothing_is_recalled_and_left_behind_if_that_goes_unheeded():
    state = STATES["Spending"]
    blocks, after = wake_until_it_acts(s.Coin(vtxo(), state), FRESH, unsigned=True)
    assert (blocks, after.notice) == (36, e.Recall(vtxo().outpoint, state))
    later = advance(after.coin, e.Tick(), before_expiry(34), Policy(), Facts(True))
    assert later.notice == e.ExitWanted(vtxo().outpoint, EXPIRY)


@pytest.mark.rule("V8")
def test_changing_hands_does_not_put_off_the_last_call():
    now = before_expiry(17)
    after = step(s.Spending("new", now, True), e.Tick(), now, critical_since=before_expiry(36))
    assert after.notice == e.ExitWanted(vtxo().outpoint, EXPIRY)


@pytest.mark.rule("V13")
@pytest.mark.parametrize(
    ("coin", "history"),
    [
        (vtxo(), {}),
        (vtxo(), {"refresh_failures": 1, "refresh_failed_at": DUE}),
        (
            vtxo(),
            {"refresh_failures": 1, "refresh_failed_at": CRITICAL - BLOCK, "exit_barred": True},
        ),
        (vtxo(depth=30), {"refresh_failures": 1, "refresh_failed_at": CRITICAL - BLOCK}),
    ],
    ids=["first seen", "failed long ago", "exit could not start", "too deep"],
)
def test_critical_coin_asks_for_a_refresh_and_not_an_exit(coin, history):
    assert step(s.Live(), e.Tick(), CRITICAL, coin, **history).notice == e.RefreshWanted(
        coin.outpoint
    )


@pytest.mark.rule("V13")
def test_automatic_exit_that_could_not_start_is_not_tried_again():
    back = step(s.UnilateralExit(EXPIRY), e.ExitFailed(), CRITICAL, **just_failed(CRITICAL)).coin
    assert back.state == s.Live()
    assert advance(back, e.Tick(), CRITICAL, Policy()).notice is None


@pytest.mark.rule("V13")
def test_holder_gets_its_chance_after_the_node_was_away_but_only_once():
    back = step(FORFEITING, e.Tick(late=True), CRITICAL)
    assert (back.coin.state, back.notice) == (FORFEITING, None)
    assert wake_until_it_acts(back.coin, CRITICAL)[0] == 14
    assert advance(back.coin, e.Tick(late=True), before_expiry(12), Policy()).notice


@pytest.mark.rule("V4")
def test_failed_refresh_waits_six_blocks():
    coin = step(s.PendingForfeit("me", 0), e.Release("me", refresh_failed=True), DUE).coin
    assert next_wake(coin, DUE, Policy()) == DUE + 6 * BLOCK
    assert advance(coin, e.Tick(), DUE + 6 * BLOCK - 1, Policy()).notice is None
    assert advance(coin, e.Tick(), DUE + 6 * BLOCK, Policy()).notice


@pytest.mark.rule("V14")
@pytest.mark.parametrize(
    ("coin", "now", "waived"),
    [(vtxo(), EXPIRED, False), (vtxo(swept=True), FRESH, False), (vtxo(), FRESH, True)],
)
def test_coin_that_needed_no_forfeit_ends_with_its_round(coin, now, waived):
    after = step(STATES["Pending"], e.ForfeitConfirmed("c", waived), now, coin).coin
    assert after.state == s.Forfeited("c", STATES["Pending"])
    undone = advance(after, e.ForfeitUndone("c"), now, Policy()).coin
    assert undone == replace(after, state=STATES["Pending"], vtxo=coin)


def test_operators_word_that_a_coin_is_swept_does_not_stop_its_exit():
    coin = step(s.Live(), e.Amend(called_swept=True)).coin
    assert coin.vtxo.called_swept
    assert advance(coin, e.Tick(), FRESH, Policy()).coin == coin
    assert advance(coin, e.ForceExit(MANUAL), FRESH, Policy()).coin.state == s.UnilateralExit(
        MANUAL
    )


def test_payment_that_the_operator_holds_can_take_an_expired_coin():
    after = step(s.Expired(), e.ReserveSpend("me", signed=True), EXPIRED)
    assert after.coin.state == s.Spending("me", EXPIRED)


@pytest.mark.parametrize(
    ("before", "engaged"),
    [(s.Live(), True), (s.Spending("me", FRESH), True), (s.Spending("me", FRESH, True), False)],
)
def test_a_reservation_can_engage_a_coin_and_never_takes_that_back(before, engaged):
    after = step(before, e.ReserveSpend("me", engaged=engaged), FRESH)
    assert after.coin.state == s.Spending("me", FRESH, engaged=True)


@pytest.mark.rule("V3")
@pytest.mark.parametrize("expires_at", [0, 1_000])
def test_time_does_nothing_to_a_coin_of_unknown_expiry(expires_at):
    after = step(s.Live(), e.Tick(), EXPIRED, vtxo(expires_at=expires_at))
    assert (after.coin.state, after.notice) == (s.Live(), None)
    assert next_wake(after.coin, EXPIRED, Policy()) is None
