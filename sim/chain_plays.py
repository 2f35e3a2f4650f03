"""What users do with the on-chain wallet."""

from __future__ import annotations

import contextlib
import random
from functools import partial

from arknode.api.operation import Operation
from arknode.api.views import Movement
from arknode.devnet.chain import Rejected
from arknode.messages.coins import Purpose
from arknode.protocol import embit_bridge
from arknode.protocol.network import Network
from arknode.protocol.private_key import PrivateKey
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim.plays import Plays, fund, pay_stranger, some_amount
from arknode.sim.run import Run, User
from arknode.storage.wallet import SCRIPTS

PLAYS = Plays()


def _amount(user: User, rng: random.Random) -> int:
    return some_amount(user.node.balance().onchain // 2, rng)


def _spends(user: User) -> list[Movement]:
    return [movement for movement in user.node.pending() if movement.kind == "spend_onchain"]


@PLAYS.weight(2)
def fund_onchain(run: Run, user: User, rng: random.Random) -> object:
    return fund(run, user, rng.randint(5_000, 200_000), onchain=True)


@PLAYS.weight(4)
def spend_onchain(run: Run, user: User, rng: random.Random) -> object:
    spend = partial(user.node.spend_onchain, broadcast=rng.choice(("now", "now", "later", "never")))
    if rng.random() < 0.1:
        return pay_stranger(run, user, spend, all=True)
    return pay_stranger(run, user, spend, _amount(user, rng), external_signer=rng.random() < 0.25)


@PLAYS.weight(2)
def sign_or_broadcast(run: Run, user: User, rng: random.Random) -> object:
    spends = _spends(user)
    return see_through(run, user, rng.choice(spends)) if spends else None


@PLAYS.weight(1)
def reject(run: Run, user: User, rng: random.Random) -> object:
    spends = _spends(user)
    return user.node.reject(rng.choice(spends).id) if spends else None


@PLAYS.weight(2)
def bump(run: Run, user: User, rng: random.Random) -> object:
    """Of any operation, since one that has nothing to raise must be refused."""
    if not (pending := user.node.pending()):
        return None
    chosen = rng.choice([each for each in pending if each.txid or each.kind == "exit"] or pending)
    return bump_to(user, chosen, rng.choice((None, None, 3, 12)))


def bump_to(user: User, movement: Movement, rate: float | None) -> object:
    bumped = user.node.bump(movement.id, fee_rate=rate)
    if rate and movement.kind == "exit":
        user.exit_rates[movement.id] = max(rate, user.exit_rates.get(movement.id, 0))
    return bumped


@PLAYS.weight(2)
def sweep(run: Run, user: User, rng: random.Random) -> object:
    return pay_stranger(run, user, user.node.sweep) if rng.random() < 0.2 else user.node.sweep()


@PLAYS.weight(2)
def queue_payment(run: Run, user: User, rng: random.Random) -> object:
    return pay_stranger(run, user, user.node.queue_payment, _amount(user, rng))


@PLAYS.weight(2)
def return_deposit(run: Run, user: User, rng: random.Random) -> object:
    if not (coins := user.node.onchain_coins()):
        return None
    deposits = [coin for coin in coins if coin.purpose == Purpose.BOARDING] or coins
    return pay_stranger(run, user, partial(user.node.return_deposit, rng.choice(deposits).outpoint))


@PLAYS.weight(1)
def import_key(run: Run, user: User, rng: random.Random) -> object:
    wif = embit_bridge.base58_encode(b"\xef" + rng.randbytes(32) + b"\x01")
    paper, sats = PrivateKey.from_wif(wif, Network.REGTEST), rng.randint(10_000, 50_000)
    script = rng.choice(paper.scripts)
    user.secrets.add(paper.secret)
    user.paper_coins[run.world.chain.fund(script, sats)] = sats
    run.world.chain.mine()
    return user.node.import_key(wif)


def see_through(run: Run, user: User, spend: Movement) -> object:
    """Do the user's part of a spend: broadcast it, or be its external signer."""
    if not spend.raw_tx:
        return _sign(user, Psbt.from_base64(user.node.psbt(spend.id)))
    with contextlib.suppress(Rejected):
        run.world.chain.broadcast(Tx.parse(spend.raw_tx))
    return spend


def _sign(user: User, psbt: Psbt) -> Operation:
    process = user.node.process
    with process.store.read() as view:
        keys = {out.script[2:]: SCRIPTS.need(view, out.script.hex()).lock.key for out in psbt.spent}
    signatures = user.signer.sign(psbt, keys)
    signed = psbt.with_signatures(zip(psbt.sign_requests(keys), signatures, strict=True))
    return user.node.submit_psbt(signed.to_base64())
