"""The bounds on a quote, which no fault of the development solver comes near."""

from dataclasses import replace

import pytest

from arknode import Refused
from arknode.actors.lightning import quotes
from arknode.protocol import rfq
from arknode.protocol.vhtlc import emulator_keys
from tests.actors.lightning.scenes import AMOUNT, stored, stuck
from tests.books import DAY


@pytest.mark.rule("L3", "L4", "L5")
def test_a_quote_is_refused_for_each_term_that_is_out_of_bounds(world, payer):
    swap = stored(payer, stuck(world, payer)[1])
    ask, terms, now = swap.deal.ask, payer.process.env.operator.terms(), int(world.now)
    request, good = quotes.request_of(swap, ask, b""), world.solver.swaps[ask.rfq_id].quote

    def judged(terms=terms, **changes):
        quote, emulator = replace(good, **changes), emulator_keys(terms.network)[0]
        contract = rfq.contract_of(request, quote, terms.signer, terms.exit_delay, emulator)
        quote = replace(quote, lockup_address=contract.address(terms.network))
        return quotes.offer_of(ask, request, quote, terms, now)

    assert judged() == swap.deal
    for why, changes in (
        ("another hash", {"payment_hash": bytes(32)}),
        ("not for the 50000", {"to_amount": AMOUNT - 1}),
        ("more than it takes", {"from_amount": AMOUNT - 1}),
        ("operator's limits", {"terms": replace(terms, dust=2 * AMOUNT)}),
        ("a height", {"locktime": 800_000}),
        ("over 17 days", {"locktime": now + 17 * DAY + 1}),
        ("within a minute", {"valid_until": now + 59}),
        ("too near", {"locktime": now + 89 * 60}),
        ("overtake", {"refund_delay": (good.locktime - now - 1) // 512 * 512}),
        ("overtake", {"locktime": now + 7_200, "refund_delay": 7_680}),
        ("over 18 days", {"refund_delay": 18 * DAY // 512 * 512 + 512}),
    ):
        with pytest.raises(Refused, match=why):
            judged(**changes)
