import msgpack
import pytest

from arknode.messages.codec import decode, encode
from arknode.messages.disputes import Dispute, DisputeCause
from arknode.messages.vtxo import Amend

STORED_BY_0_1_0 = {
    DisputeCause.NONE: "",
    DisputeCause.ON_CHAIN: "it is on chain, so only an exit can take it",
    DisputeCause.CALLED_SPENT: "the operator calls it spent",
    DisputeCause.CALLED_EXPIRED: "the operator counts it as expired: refresh it",
    DisputeCause.UNPROVEN_SPEND: "the operator calls ab:0 spent, but shows no proof: no such tx",
    DisputeCause.PAYMENT_UNFINISHED: "it is an input of an unfinished payment",
    DisputeCause.PAYMENT_CANNOT_FINISH: "it is an input of a payment that cannot finish: exit it",
    DisputeCause.OFFBOARD_LOST: (
        "it was forfeited for an offboard that can no longer confirm, so exit it"
    ),
    DisputeCause.SIGNER_RETIRED: "the operator has retired the key that it was made under",
}


@pytest.mark.parametrize("cause", DisputeCause)
def test_stored_sentence_is_read_as_its_cause_and_shown_as_before(cause):
    text = STORED_BY_0_1_0[cause]
    news = decode(msgpack.packb(["vtxo.amend", 1, None, None, text]), Amend)
    assert isinstance(news.dispute, Dispute)
    assert (news.dispute.cause, str(news.dispute), bool(news.dispute)) == (cause, text, bool(text))
    assert decode(encode(news), Amend) == news
