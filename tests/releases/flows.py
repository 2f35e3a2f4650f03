"""Each flow as a host program would run it, in calls that every release has.

An old release runs a flow to write its stops, and today's code runs the same flow to finish them.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tests.books import DAY, outside_address, paid_onchain

PAYEE = outside_address()
FINAL_DEPTH = 6


class Host:
    """Remembers its calls' answers, so after a stop it repeats only the one that was cut off."""

    def __init__(self, world, names, answers=(), **options):
        self.world, self.answers = world, dict(answers)
        self.nodes = {name: world.wallet(name, **options) for name in names}
        self.alice, self.bob = self.nodes["alice"], self.nodes.get("bob")

    def once(self, name, call):
        if name not in self.answers:
            self.answers[name] = call()
        return self.answers[name]

    def sync(self):
        self.world.settle()
        for node in self.nodes.values():
            node.sync()

    def finish(self):
        """Let batches, blocks and timelocks come until nothing is pending, and bury the result."""
        for _ in range(20):
            self.sync()
            if not any(node.pending() for node in self.nodes.values()):
                break
            if self.world.chain.mempool():
                self.world.chain.mine(1)
            elif self.alice.exits():
                self.world.advance(DAY + 600)
            else:
                self.world.run_until(self.world.chain.mempool, 70)
        self.world.chain.mine(FINAL_DEPTH)
        self.sync()

    def ending(self):
        wallets = {
            name: {
                "balance": node.balance().as_json(),
                "history": sorted([str(m.kind), str(m.status), m.amount] for m in node.history()),
                "channels": [str(channel.state) for channel in node.channels()],
            }
            for name, node in self.nodes.items()
        }
        return {**wallets, "payee": paid_onchain(self.world, PAYEE)}


def grant(host):
    host.alice.grant(80_000)


def deposit(host):
    host.alice.deposit(80_000)


def fund_onchain(host):
    host.alice.deposit(60_000, onchain=True)


def grant_with_fee_money(host):
    grant(host)
    fund_onchain(host)


def grant_and_open(host):
    grant(host)
    open_channel(host)


def board(host):
    host.once("board", lambda: host.alice.board(key="k").id)


def refresh(host):
    host.once("refresh", lambda: host.alice.refresh(_coins(host), key="k").id)


def leave(host):
    host.once("leave", lambda: host.alice.leave(PAYEE, _coins(host), key="k").id)


def pay(host):
    address = host.once("address", host.bob.address)
    host.once("send", lambda: host.alice.send(address, 30_000, key="k").id)


def offboard(host):
    host.once("offboard", lambda: host.alice.send_onchain(PAYEE, 20_000, key="k").id)


def exit(host):
    host.once("exit", lambda: host.alice.exit(_coins(host), key="k").id)


def spend_onchain(host):
    host.once("spend", lambda: host.alice.spend_onchain(PAYEE, 7_000, key="k").id)


def open_channel(host):
    alice, bob, once = host.alice, host.bob, host.once
    keys = once("keys", bob.channel_keys)
    id = once("channel", lambda: alice.open_channel(keys, 50_000, key="k").id)
    offer = once("offer", lambda: alice.channel_offer(id))
    once("accept", lambda: bob.accept_channel(offer).id)
    payouts = once("final payouts", lambda: _payouts(host, onchain=True))
    signature = once("signature", lambda: bob.sign_final_spend(id, payouts))
    once("final", lambda: alice.store_final_spend(id, payouts, signature).id)
    funding = once("fund", lambda: alice.fund_channel(id).id)
    alice.operation(funding).result()
    once("verify", lambda: bob.verify_channel(id).id)


def close_channel(host):
    alice, bob, once, id = host.alice, host.bob, host.once, host.answers["channel"]
    payouts = once("payouts", lambda: _payouts(host, onchain=False))
    proposal = once("proposal", lambda: bob.propose_close(id, payouts))
    acceptance = once("acceptance", lambda: alice.accept_close(id, payouts, proposal))
    once("close", lambda: bob.finish_close(id, acceptance).id)


def _coins(host):
    return host.once("coins", lambda: [str(coin.outpoint) for coin in host.alice.vtxos()])


def _payouts(host, onchain):
    return {host.alice.address(onchain=onchain): 30_000, host.bob.address(onchain=onchain): 20_000}


@dataclass(frozen=True)
class Flow:
    prepare: Callable[[Host], None]
    run: Callable[[Host], None]
    wallets: tuple[str, ...] = ("alice",)
    stopped: tuple[str, ...] = ("alice",)
    """The wallets whose commits are stops."""


BOTH = ("alice", "bob")
FLOWS = {
    "board": Flow(deposit, board),
    "refresh": Flow(grant, refresh),
    "leave": Flow(grant, leave),
    "send": Flow(grant, pay, BOTH),
    "receive": Flow(grant, pay, BOTH, ("bob",)),
    "offboard": Flow(grant, offboard),
    "exit": Flow(grant_with_fee_money, exit),
    "spend_onchain": Flow(fund_onchain, spend_onchain),
    "open_channel": Flow(grant, open_channel, BOTH, BOTH),
    "close_channel": Flow(grant_and_open, close_channel, BOTH, BOTH),
}
