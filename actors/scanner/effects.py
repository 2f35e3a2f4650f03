"""One look at the chain. Only the tip and the final block are questions that it cannot lose."""

from __future__ import annotations

import math
from functools import partial

from arknode.actors.effects.chain_reading import Questions, block_at, fee_rates
from arknode.actors.effects.environment import Environment
from arknode.actors.ports import Chain
from arknode.actors.runtime.outbox import Emit, Handler
from arknode.actors.scanner import outputs
from arknode.messages.chain import Block, Header, Sighting
from arknode.messages.errors import Unreachable
from arknode.messages.exit import CONFIRM_WITHIN
from arknode.messages.frozen import replace
from arknode.messages.runtime import Effect
from arknode.messages.scanner import Depth, Eventuality, Fate, Finding, Look, Looked
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.storage.scanner import CURSORS, FEE_TOPIC, HALT, TRANSACTIONS_TOPIC, UNLEARNT
from arknode.storage.wallet import IDENTITY, TIP

TRIES = 3
FEE_TARGET = 6
OLD_ATTEMPTS_PER_LOOK = 8


def handlers(env: Environment) -> dict[type[Effect], Handler]:
    return {Look: partial(_look, env)}


def _look(env: Environment, look: Look, _: Emit) -> Looked:
    chain = env.chain
    with env.store.read() as view:
        network, last_tip = IDENTITY.need(view).network, TIP.need(view).header
        in_doubt = HALT.has(view, "") or UNLEARNT.has(view, TRANSACTIONS_TOPIC)
        filings_seen = CURSORS.need(view).filings_seen
        answered = -1 if in_doubt else filings_seen
    if network is Network.REGTEST:
        env.clock.follow(chain.clock())
    for _try in range(TRIES):
        tip = env.clock.read_tip(chain, env.operator)  # First, so that no depth is ever overstated.
        final, replaced, is_new = look.last_final, None, tip != last_tip
        if final is None or is_new:
            final, replaced = _final_block(chain, tip, final, env.policy.final_confirmations)
        looked = Looked(tip, (), (), (), env.clock.offset, look.filings, final, replaced)
        looked = replace(looked, timing=env.clock.timing(tip, env.operator))
        wanted = _unsettled(look, is_new, answered)
        wanted = wanted and _in_turns(wanted, filings_seen, tip.block.height)
        looked = _with_findings(chain, wanted, looked)
        # Before the scripts, which could use up all that the server allows.
        if not _is_one_chain(chain, looked, final):
            continue
        if look.wants_rate or is_new:
            (rate, sooner), problem = fee_rates(env, FEE_TARGET, CONFIRM_WITHIN)
            unlearnt = looked.unlearnt | {FEE_TOPIC: problem}
            looked = replace(looked, fee_rate=rate, exit_rate=sooner, unlearnt=unlearnt)
        return outputs.Reader(env, look, looked, is_new).read()
    raise Unreachable(
        "the chain source keeps changing its mind about the best chain", "chain_unreachable"
    )


def _final_block(
    chain: Chain, tip: Header, last: Block | None, depth: int
) -> tuple[Block, Block | None]:
    """The highest final block; and the last such, if the chain no longer holds it."""
    replaced = last if last and block_at(chain, last.height) != last else None
    height = max(0, tip.block.height - depth + 1)
    if last and not replaced and height <= last.height:
        return last, None
    return block_at(chain, height), replaced


def _unsettled(look: Look, is_new_tip: bool, answered: int) -> list[Eventuality] | None:
    """What to ask about. One that is in a block can move only with the tip.

    Filings up to `answered` have been asked about at this tip.
    """
    if is_new_tip:
        return list(look.expected)
    if look.depth is Depth.TIP:
        return None
    fresh = answered if look.depth is Depth.FULL else look.filings
    txids = {e.txid for e in look.expected if e.block is None or e.filing > fresh}
    return [each for each in look.expected if each.txid in txids]


def _in_turns(wanted: list[Eventuality], filings_seen: int, height: int) -> list[Eventuality]:
    """Unseen attempts that a later one has followed take turns, a few at each block.

    Otherwise an operator that withholds batch after batch uses up what the chain source allows,
    and the exits that escape it get no answer.
    """
    attempts = sorted((each for each in wanted if each.is_attempt), key=lambda each: each.filing)
    latest = {each.owner: each.filing for each in attempts}
    old = {
        each
        for each in attempts
        if each.fate is Fate.UNSEEN and each.filing < min(latest[each.owner], filings_seen + 1)
    }
    txids = sorted({each.txid for each in old})
    turns = max(1, math.ceil(len(txids) / OLD_ATTEMPTS_PER_LOOK))
    asked = {*txids[height % turns :: turns], *(each.txid for each in wanted if each not in old)}
    return [each for each in wanted if each.txid in asked]


def _with_findings(chain: Chain, wanted: list[Eventuality] | None, looked: Looked) -> Looked:
    """A transaction that goes unanswered has no finding, so its owner hears nothing."""
    if wanted is None:
        return looked
    inputs: dict[str, dict[Outpoint, None]] = {}
    for expected in wanted:
        inputs.setdefault(expected.txid, {}).update(dict.fromkeys(expected.inputs))
    questions = Questions("some expected transactions", chain)
    found = [
        questions.ask(partial(_find, chain, txid, tuple(spent)), None)
        for txid, spent in inputs.items()
    ]
    unlearnt = {TRANSACTIONS_TOPIC: questions.problem}
    return replace(looked, findings=tuple(filter(None, found)), unlearnt=unlearnt)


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
    return not looked.findings or chain.tip() == looked.tip or _holds(chain, looked.tip.block)


def _holds(chain: Chain, block: Block) -> bool:
    header = chain.header(block.height)
    return header is not None and header.block == block
