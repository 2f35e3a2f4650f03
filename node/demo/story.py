"""The demo's scenes. Each uses the public API, checks what it claims, and says what happened."""

from __future__ import annotations

import os
from collections.abc import Callable

from arknode.demo.books import expect
from arknode.demo.stage import PATIENCE, Stage
from arknode.dump.text import render
from arknode.protocol.address import onchain_address
from arknode.protocol.delay import DAY
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.reader import Reader

DEPOSITS = {"alice": 100_000, "bob": 50_000}
PAYMENT = 21_000
COFFEE = 5_000
FEE_MONEY = 10_000
HOUR = 3_600
EXIT_LOOKS = 16


def deposit(stage: Stage) -> str:
    """Alice and Bob deposit regtest bitcoin"""
    for name, sats in DEPOSITS.items():
        stage.create(name)
        stage.fund(stage.wallets[name].address(boarding=True), sats)
    stage.sync()
    found = {name: wallet.balance().boarding for name, wallet in stage.wallets.items()}
    expect(found == DEPOSITS, f"the wallets see deposits of {found}")
    return f"{found['alice']:,} and {found['bob']:,} sat wait at their boarding addresses"


def board(stage: Stage) -> str:
    """They board in one shared round"""
    stage.server.call(lambda devnet: devnet.operator.configure(min_intents=2))
    started = [wallet.board() for wallet in stage.wallets.values()]
    commitments = {stage.finish(operation).txid for operation in started}
    stage.server.call(lambda devnet: devnet.operator.configure(min_intents=1))
    expect(len(commitments) == 1, "they boarded in different rounds")
    _expect_spendable(stage, *DEPOSITS.values())
    return f"both cosigned the tree of commitment {_short(commitments.pop())}"


def refresh(stage: Stage) -> str:
    """Bob refreshes by hand"""
    (old,) = stage.bob.vtxos()
    operation, aside = stage.bob.refresh(all=True), ""
    if stage.profile.settings.max_expiry_gap:
        waiting = operation.wait(PATIENCE)
        expect(waiting.status == "pending", f"a coin that is too young was not put off: {waiting}")
        aside = f"his coin was too young for a batch, so he waited for {waiting.waiting_for};\n"
        _let_coins_age(stage)
    stage.finish(operation)
    (new,) = stage.bob.vtxos()
    expect(new.outpoint != old.outpoint, "Bob still holds his old coin")
    _expect_spendable(stage, *DEPOSITS.values())
    return f"{aside}{_short(old.outpoint)} was forfeited for {_short(new.outpoint)}"


def kill(stage: Stage) -> str:
    """Alice is killed mid-round, and carries on"""
    pid = stage.kill_during("alice", "refresh", "--all", "--key", "killed")
    with Reader.of(stage.alice.directory) as store:
        expect(store.operation(key="killed").status == "pending", "the kill came too late")
    stage.reopen("alice")
    (coin,) = stage.finish(stage.alice.operation(key="killed")).outputs
    _expect_spendable(stage, *DEPOSITS.values())
    return f"process {pid} got SIGKILL after signing its forfeit; the next one found {_short(coin)}"


def pay(stage: Stage) -> str:
    """Alice pays Bob, exactly once"""
    address = stage.bob.receive("order-17")
    ids = {stage.alice.send(address, PAYMENT, key="order-17").result(PATIENCE).id for _ in "12"}
    stage.bob.sync(PATIENCE)
    received = [movement.amount for movement in stage.bob.history(label="order-17")]
    expect(len(ids) == 1 and received == [PAYMENT], f"Bob received {received}")
    _expect_spendable(stage, DEPOSITS["alice"] - PAYMENT, DEPOSITS["bob"] + PAYMENT)
    return f"she sent {PAYMENT:,} sat twice under one key; he verified one payment"


def lightning(stage: Stage) -> str:
    """Bob pays over Lightning, and is paid back"""
    bob, call = stage.bob, stage.server.call
    bob.lightning.use(f"{stage.server.url}/solver")
    invoice = call(lambda devnet: devnet.lightning.invoice(COFFEE, "coffee"))
    paid = bob.pay(invoice).result(PATIENCE)
    proof = call(lambda devnet: devnet.lightning.payment(invoice)).preimage or b""
    expect(proof and paid.preimage == proof, "his receipt is not the payee's preimage")
    swap = bob.lightning.invoice(-paid.amount, payer_pays_fee=True)
    call(lambda devnet: devnet.lightning.pay(swap.invoice))
    stage.sync_until(lambda: bob.lightning.swap(swap.id).has_ended)
    _expect_spendable(stage, DEPOSITS["alice"] - PAYMENT, DEPOSITS["bob"] + PAYMENT)
    return (
        f"he paid {COFFEE:,} sat and a fee of {paid.fee}, for preimage {proof.hex()[:12]}...\n"
        f"his own preimage left only once a lockup of {swap.lockup_amount:,} sat was verified"
    )


def renew(stage: Stage) -> str:
    """Expiry nears, and they refresh on their own"""
    before = max(coin.expires_at for wallet in stage.wallets.values() for coin in wallet.vtxos())
    days = round(stage.profile.settings.batch_expiry / DAY) - 0.5
    stage.advance(days * DAY)
    stage.sync()
    after = [coin.expires_at for wallet in stage.wallets.values() for coin in wallet.vtxos()]
    expect(min(after) > before + int(days) * DAY, "a coin was left to expire")
    _expect_spendable(stage, DEPOSITS["alice"] - PAYMENT, DEPOSITS["bob"] + PAYMENT)
    return f"{days} days passed; all {len(after)} coins were renewed unasked"


def leave(stage: Stage) -> str:
    """Alice leaves to an on-chain address"""
    script = b"\x00\x14" + os.urandom(20)
    address = onchain_address(script, Network.REGTEST)
    stage.books.payees.append(script)
    _let_coins_age(stage)
    movement = stage.finish(stage.alice.leave(address, all=True))
    _expect_spendable(stage, 0, DEPOSITS["bob"] + PAYMENT)
    fee = f", for a fee of {movement.fee:,}" if movement.fee else ""
    return f"{-movement.amount - movement.fee:,} sat went to {address}{fee}"


def exit_alone(stage: Stage) -> str:
    """The operator vanishes, and Bob exits alone"""
    stage.server.call(lambda devnet: devnet.operator.stop())
    coins = stage.bob.vtxos()
    stage.fund(stage.bob.address(onchain=True), FEE_MONEY)
    stage.sync()
    stage.books.self_paid += [stage.books.funding[-1], *(Outpoint(c.outpoint) for c in coins)]
    operation, began = stage.bob.exit(all=True), stage.server.call(lambda net: net.chain.height)
    for _ in range(EXIT_LOOKS):
        stage.sync()
        if operation.status != "pending":
            break
        stage.advance(stage.profile.settings.exit_delay / 4)
    movement = operation.result(0)
    blocks = stage.server.call(lambda devnet: devnet.chain.height) - began
    balance = stage.bob.balance()
    expect(balance.onchain == balance.total, f"not all of Bob's money is on chain: {balance}")
    return (
        f"he published the stored path of {len(coins)} coins, waited out the delay and swept them:"
        f"\n{blocks} blocks, and {movement.fee:,} sat in fees from {FEE_MONEY:,} funded for it"
    )


def dump(stage: Stage) -> str:
    """Bob's actors, as `arknode dump` shows them"""
    return render(stage.bob.dump())


def account(stage: Stage) -> str:
    """Every sat is accounted for"""
    stage.sync()
    wallets = stage.wallets.values()
    for wallet in wallets:
        history = sum(movement.amount for movement in wallet.history(status="successful"))
        expect(not wallet.pending(), "an operation is still pending")
        expect(history == wallet.balance().total, f"a history adds up to {history:,} sat")
    coins = [coin.outpoint for wallet in wallets for coin in wallet.onchain_coins()]
    fees = stage.server.call(lambda net: sum(i.fee for i in net.operator.records.intents.values()))
    totals = stage.server.call(lambda devnet: stage.books.close(devnet.chain, coins, fees))
    claimed = sum(wallet.balance().total for wallet in wallets)
    expect(claimed == totals.held, f"the wallets claim {claimed:,} sat of {totals.held:,}")
    return "\n".join(
        [
            f"{totals.funded:>9,} sat came from the faucet, and by the chain's records:",
            f"{totals.paid_out:>9,} sat is at the address that Alice left to",
            f"{totals.held:>9,} sat is in Bob's on-chain wallet",
            f"{totals.miners:>9,} sat went to miners, for Bob's exit",
            *([f"{totals.operator:>9,} sat went to the operator"] if totals.operator else []),
            *_requests(stage),
        ]
    )


SCENES: tuple[Callable[[Stage], str], ...] = (
    deposit,
    board,
    refresh,
    kill,
    pay,
    lightning,
    renew,
    leave,
    exit_alone,
    dump,
    account,
)


def _let_coins_age(stage: Stage) -> None:
    """Until the operator takes them into a batch, if it refuses young ones."""
    terms = stage.profile.settings
    if terms.max_expiry_gap:
        stage.advance(terms.batch_expiry - terms.max_expiry_gap + HOUR)
        stage.sync()  # A wallet learns of a jump in the devnet's time when it looks at the chain.


def _requests(stage: Stage) -> list[str]:
    if not (limit := stage.profile.explorer_limit):
        return []
    peak = stage.server.call(lambda devnet: devnet.explorer_traffic.peak)
    return [f"In their busiest hour the wallets made {peak} of the {limit} requests that they may"]


def _expect_spendable(stage: Stage, alice: int, bob: int) -> None:
    for wallet, sats in ((stage.alice, alice), (stage.bob, bob)):
        balance = wallet.balance()
        expect(balance.spendable == balance.total == sats, f"expected {sats:,} sat: {balance}")


def _short(name: str) -> str:
    """A txid or an outpoint."""
    return f"{name[:12]}...{name[64:]}"
