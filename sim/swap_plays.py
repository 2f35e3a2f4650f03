"""Lightning: paying and being paid through a solver that misbehaves, and each other's invoices."""

from __future__ import annotations

import json
import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from arknode.adapters.transport import Request
from arknode.messages.actions import Kind, PayRoute, Status
from arknode.messages.coins import Purpose
from arknode.protocol.address import ArkAddress
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.sim import truth
from arknode.sim.plays import Plays, Stake, place, some_amount
from arknode.sim.run import Run, User
from arknode.sim.violation import Violation
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.lightning import CLOSED_SWAPS, open_swaps

if TYPE_CHECKING:
    from arknode.devnet.lightning.swaps import Swap
    from arknode.devnet.operator.records import Vtxo

_FAULTS = (
    *("slow=60", "slow=4000", "silent", "short", "greedy", "unroutable"),
    *("unroutable no_refund", "lying=address", "lying=hash", "lying=settled", "lying=refunded"),
)


@dataclass(slots=True)
class _Tap:
    """Judges each preimage as it first leaves a node."""

    run: Run
    user: User
    then: Callable[[Request], None]
    out: set[bytes] = field(default_factory=set)

    def __call__(self, request: Request) -> None:
        self.then(request)
        if request.path != "/v1/tx/submit":
            return
        for entry in Psbt.from_base64(json.loads(request.body)["signedArkTx"]).inputs:
            for preimage in set(entry.condition or ()) - self.out:
                self._check(sha256(preimage))
                self.out.add(preimage)

    def _check(self, payment_hash: bytes) -> None:
        with self.user.node.process.store.read() as view:
            for _, swap, coins in _swaps(self.run):
                if not swap.pays and swap.quote.payment_hash == payment_hash:
                    held = sum(it.amount for it in coins if ANCESTORS.has(view, it.outpoint.txid))
                    if held < swap.quote.to_amount:
                        message = f"showed a preimage for {held} of {swap.quote.to_amount} sat"
                        raise Violation("swaps", f"{self.user.name} {message}")


def _swaps(run: Run) -> Iterator[tuple[User, Swap, list[Vtxo]]]:
    """By the solver's and the operator's records: each quote, whose it is, and its lockups."""
    if not any(isinstance(user.weather.watch, _Tap) for user in run.users):
        return
    owners = {script: user for user in run.users for script in user.scripts(Purpose.VTXO)}
    records, chain = run.world.operator.records, run.world.chain
    for swap in run.world.solver.swaps.values():
        coins = records.vtxos_of(swap.contract.script)
        real = [coin for coin in coins if all(map(chain.transaction, coin.commitment_txids))]
        if user := owners.get(ArkAddress.decode(swap.request.address).script):
            yield user, swap, real


def _went_to_solver(run: Run, swap: Swap, coin: Vtxo) -> bool:
    made = coin.ark_txid and run.world.operator.records.vtxos.get(Outpoint.of(coin.ark_txid, 0))
    return bool(made and made.script == swap.quote.solver_script)


def _stakes(run: Run) -> Iterator[Stake]:
    return (Stake(it.outpoint, it.amount, user) for user, _, coins in _swaps(run) for it in coins)


def _traded(run: Run) -> int:
    every = ((swap, coin) for _, swap, coins in _swaps(run) for coin in coins)
    return sum(it.amount * ((not swap.pays) - _went_to_solver(run, swap, it)) for swap, it in every)


def _fees(run: Run, user: User) -> int:
    """A claim in a round shows the round's fee, and not the solver's."""
    done = {it.txid for it in user.node.history(status=Status.SUCCESSFUL) if it.route and it.txid}
    return sum(
        swap.quote.fee
        for owner, swap, coins in _swaps(run)
        if owner is user
        if any((it.outpoint.txid if swap.pays else it.ark_txid) in done for it in coins)
    )


def _finish(run: Run) -> None:
    """The solver never refunds from here on, so what it cannot pay is the nodes' to take back."""
    if next(_swaps(run), None):
        run.world.solver.faults.set(["no_refund"])


def judge(run: Run) -> None:
    taken = Counter[bytes]()
    for user, swap, coins in _swaps(run):
        name = f"{user.name}: swap {swap.quote.rfq_id[:8]}"
        is_known = not user.restores or (swap.pays and user.keeps_keys)
        is_settled = run.world.lightning.payment(swap.invoice).state == "settled"
        gone = [coin for coin in coins if _went_to_solver(run, swap, coin)]
        left = [coin for coin in coins if truth.is_unspent(run, coin.outpoint)]
        taken[swap.quote.payment_hash] += len(gone) if swap.pays else 0
        if len(coins) > 1 and swap.pays and is_known:
            raise Violation("swaps", f"{name} was funded {len(coins)} times")
        if swap.pays and is_known and not is_settled and (gone or left):
            raise Violation("swaps", f"{name} paid nobody, and its lockup is not back")
        if not swap.pays and is_known and is_settled and left:
            raise Violation("swaps", f"{name} took the payer's money, and left its lockup")
    if any(count > 1 for count in taken.values()):
        raise Violation("swaps", "one hash was paid twice")
    for user in run.users:
        _check_own_word(run, user)


def _check_own_word(run: Run, user: User) -> None:
    for it in user.node.history(kind=Kind.SEND):
        if it.route is PayRoute.LIGHTNING and it.status is Status.SUCCESSFUL:
            payment = run.world.lightning.payment(it.payments[0].address)
            if payment.preimage != it.preimage:
                raise Violation("swaps", f"{user.name}: {it.id} succeeded, and is {payment.state}")
    with user.node.process.store.read() as view:
        swaps = [*open_swaps(view), *CLOSED_SWAPS.values(view)]
    shown = user.weather.watch.out if isinstance(user.weather.watch, _Tap) else set()
    for swap in swaps:
        if not swap.offer or swap.is_pay or any(each.tries for each in swap.lockups):
            continue
        preimage = user.signer.preimage(swap.secret)
        if not (swap.preimage and preimage in shown):  # Unless it has learnt of a lost claim,
            user.secrets.add(preimage)  # the store is searched for it next.


PLAYS = Plays(finish=_finish, stakes=_stakes, judge=judge, traded=_traded, fees=_fees)


def use_solver(run: Run, user: User) -> None:
    if not isinstance(user.weather.watch, _Tap):
        user.weather.watch = _Tap(run, user, user.weather.watch)
    if not user.node.lightning.solvers():
        user.node.lightning.use(json.dumps(run.world.solver.card(f"{run.world.devnet.url}/solver")))


def _ask_for(run: Run, user: User, rng: random.Random) -> str:
    use_solver(run, user)
    sats, on_top = rng.randint(1_000, 30_000), rng.random() < 0.5
    return user.node.lightning.invoice(sats, payer_pays_fee=on_top).invoice


@PLAYS.weight(2)
def pay_over_lightning(run: Run, user: User, rng: random.Random) -> object:
    """A stranger's invoice, another user's, or one that was tried before."""
    use_solver(run, user)
    way, tried = rng.random(), [it for it in user.node.lightning.swaps() if it.direction == "pay"]
    if way < 0.2 and tried:
        invoice = rng.choice(tried).invoice
    elif way < 0.4:
        payee = rng.choice([each for each in run.users if each.node.process.alive] or [user])
        invoice = _ask_for(run, payee, rng)
    else:
        invoice = run.world.lightning.invoice(some_amount(user.node.balance().spendable, rng))
    return place(run, user, partial(user.node.pay, invoice), {})


@PLAYS.weight(1.5)
def be_paid_over_lightning(run: Run, user: User, rng: random.Random) -> object:
    invoice = _ask_for(run, user, rng)
    return run.world.lightning.pay(invoice) if rng.random() < 0.85 else invoice


@PLAYS.weight(1)
def change_solver(run: Run, user: User, rng: random.Random) -> object:
    """It starts to misbehave, or stops."""
    use_solver(run, user)
    return run.world.solver.faults.set(rng.choice(_FAULTS).split() if rng.random() < 0.7 else ())
