"""One look at the chain: only our scripts, outputs and transactions, and never a block."""

from __future__ import annotations

from functools import partial

from arknode.actors.environment import Environment
from arknode.actors.ports import Chain
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.runtime import Effect
from arknode.messages.scanner import Departure, Finding, Look, Looked
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.storage.wallet import IDENTITY


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {Look: partial(_look, env)}


def _look(env: Environment, look: Look, _: Emit) -> Looked:
    chain = env.chain
    with env.store.read() as view:
        network = IDENTITY.need(view).network
    if network is Network.REGTEST:
        env.clock.follow(chain.clock())
    tip = chain.tip()  # First, so that no depth is ever overstated.
    inputs: dict[str, tuple[Outpoint, ...]] = {}
    for expected in look.expected:
        inputs[expected.txid] = inputs.get(expected.txid) or expected.inputs
    findings = tuple(_find(chain, txid, spent) for txid, spent in inputs.items())
    unspent = chain.unspent(look.scripts)
    listed = {output.outpoint for output in unspent}
    departed = []
    for outpoint in (outpoint for outpoint in look.held if outpoint not in listed):
        spender = chain.spender(outpoint)
        if spender or chain.sighting(outpoint.txid) is None:
            departed.append(Departure(outpoint, spender))
    return Looked(tip, unspent, tuple(departed), findings, env.clock.offset)


def _find(chain: Chain, txid: str, inputs: tuple[Outpoint, ...]) -> Finding:
    sighting = chain.sighting(txid)
    if sighting is None:
        spenders = [spender for spender in map(chain.spender, inputs) if spender]
        rivals = [spender for spender in spenders if spender.txid != txid]
        if rivals:
            deepest = min(rivals, key=lambda rival: rival.block.height if rival.block else 1 << 62)
            return Finding(txid, None, deepest)
    return Finding(txid, sighting)
