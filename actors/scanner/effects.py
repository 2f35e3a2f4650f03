"""One look at the chain: only our scripts, outputs and transactions, and never a block."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from arknode.actors.environment import Environment
from arknode.actors.ports import Chain
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.messages.chain import Block, Header, Sighting
from arknode.messages.errors import Unreachable
from arknode.messages.runtime import Effect
from arknode.messages.scanner import Departure, Finding, Look, Looked
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.storage.wallet import IDENTITY, TIP

TRIES = 3
FEE_TARGET = 6


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {Look: partial(_look, env)}


def _look(env: Environment, look: Look, _: Emit) -> Looked:
    chain = env.chain
    with env.store.read() as view:
        network, last_tip = IDENTITY.need(view).network, TIP.need(view).header
    if network is Network.REGTEST:
        env.clock.follow(chain.clock())
    for _try in range(TRIES):
        tip = chain.tip()  # First, so that no depth is ever overstated.
        final, replaced = look.last_final, None
        if final is None or tip != last_tip:
            final, replaced = _final_block(chain, tip, final, env.policy.final_confirmations)
        looked = _read(chain, look, tip)
        if _is_one_chain(chain, looked, final):
            looked = replace(looked, clock_offset=env.clock.offset, final=final, replaced=replaced)
            return replace(looked, fee_rate=_fee_rate(chain)) if look.wants_rate else looked
    raise Unreachable(
        "the chain source keeps changing its mind about the best chain", "chain_unreachable"
    )


def _fee_rate(chain: Chain) -> float | None:
    """Payments can wait for one, and following the chain cannot."""
    try:
        return chain.fee_rate(FEE_TARGET)
    except Unreachable:
        return None


def _final_block(
    chain: Chain, tip: Header, last: Block | None, depth: int
) -> tuple[Block, Block | None]:
    """The highest final block; and the last such, if the chain no longer holds it."""
    replaced = last if last and _block_at(chain, last.height) != last else None
    height = max(0, tip.block.height - depth + 1)
    if last and not replaced and height <= last.height:
        return last, None
    return _block_at(chain, height), replaced


def _block_at(chain: Chain, height: int) -> Block:
    header = chain.header(height)
    if header is None:  # A source that lags is no evidence of a reorg.
        message = f"the chain source is behind: it does not have block {height} yet"
        raise Unreachable(message, "chain_unreachable")
    return header.block


def _read(chain: Chain, look: Look, tip: Header) -> Looked:
    inputs: dict[str, dict[Outpoint, None]] = {}
    for expected in look.expected:
        inputs.setdefault(expected.txid, {}).update(dict.fromkeys(expected.inputs))
    findings = tuple(_find(chain, txid, tuple(spent)) for txid, spent in inputs.items())
    unspent = chain.unspent(look.scripts)
    listed = {output.outpoint for output in unspent}
    departed = []
    for outpoint in (outpoint for outpoint in look.held if outpoint not in listed):
        spender, made = chain.spender(outpoint), chain.sighting(outpoint.txid)
        if spender or made is None:
            departed.append(Departure(outpoint, spender, made.block if made else None))
    return Looked(tip, unspent, tuple(departed), findings, filings=look.filings)


def _find(chain: Chain, txid: str, inputs: tuple[Outpoint, ...]) -> Finding:
    sighting = chain.sighting(txid)
    if sighting is not None:
        return Finding(txid, sighting)
    spenders = [spender for spender in map(chain.spender, inputs) if spender]
    rivals = [spender for spender in spenders if spender.txid != txid]
    return Finding(txid, None, min(rivals, key=Sighting.seniority, default=None))


def _is_one_chain(chain: Chain, looked: Looked, final: Block) -> bool:
    """Many requests make one look, and a reorg between two of them would mix two chains."""
    sightings = (finding.sighting or finding.rival for finding in looked.findings)
    blocks = dict.fromkeys(seen.block for seen in sightings if seen and seen.block)
    # What is about to be called final cannot be taken back, and an index can outlive its block.
    needed = [block for block in blocks if block.height <= final.height and block != final]
    if not all(_holds(chain, block) for block in needed):
        return False
    return chain.tip() == looked.tip or _holds(chain, looked.tip.block)


def _holds(chain: Chain, block: Block) -> bool:
    header = chain.header(block.height)
    return header is not None and header.block == block
