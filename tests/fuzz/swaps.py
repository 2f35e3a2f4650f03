"""Targets for what payees and solvers send."""

import json
from dataclasses import replace
from functools import partial

from arknode.adapters.services.addresses import AddressClient
from arknode.adapters.strangers import Fetcher
from arknode.adapters.transport import Reply
from arknode.messages.errors import ArknodeError
from arknode.protocol import bolt11, embit_bridge, rfq, schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.errors import ProtocolError
from arknode.protocol.json_fields import Fields
from arknode.protocol.solver_card import Card, signed_card
from arknode.protocol.text import is_plain
from tests.fuzz.harness import Sample, Target
from tests.fuzz.mutation import edit_bytes, edit_json, edit_text, or_else, to_bytes, to_json
from tests.fuzz.typed import ARK, NETWORK, text_floods
from tests.protocol.spending import CHANGE, HUB, OPERATOR, OWNER

SECRET, ID, HASH, DELAY = bytes([9]) * 32, "ab" * 32, bytes(range(32)), Delay.seconds(1024)
INVOICE = bolt11.Bolt11("bcrt", 5_000_000, 1_800_000_000, HASH, HASH, "tea", routes=(bytes(102),))
PAY = rfq.PayRequest(ID, "lnbcrt1", ARK, OWNER)
RECEIVE = rfq.ReceiveRequest(ID, HASH, ARK, OWNER, 5_000)
CARD = {
    "name": "solver",
    "transports": {
        "nostr": {"relays": ["wss://relay.invalid"]},
        "http": {"url": "https://a.invalid"},
    },
    "markets": [{"quote_corridor": "lightning", "fee_bps": 30, "max_quote_amount": "50000"}],
}


def quote_for(request):
    extra = {"refund_delay": 2048} if request is PAY else {"invoice": "lnbcrt1"}
    quote = rfq.Quote(ID, request.pair, 2, 1, HUB, 1, 1_800_000_000, HASH, "", CHANGE, **extra)
    contract = rfq.contract_of(request, quote, OPERATOR, DELAY, rfq.emulator_keys(NETWORK)[0])
    return replace(quote, lockup_address=contract.address(NETWORK))


def edit_symbols(rng, text):
    """Most edits leave a signature that recovers some key, so the fields are all reached."""
    prefix, symbols, _ = embit_bridge.bech32_decode(text)
    edited = [byte % 32 for byte in edit_bytes(rng, bytes(symbols))[:900]]
    return embit_bridge.bech32_encode(prefix, edited, bech32m=False)


def invoice(text):
    found = bolt11.decode(text)
    found.check_payable(NETWORK, 0)
    assert len(found.payment_hash) == 32 and schnorr.is_public_key(found.payee)
    assert found.sats > 0 and found.least_cltv >= found.min_final_cltv


def reply(text):
    found = rfq.read_reply(Fields.parse(text, "the reply").values)
    if isinstance(found, rfq.Quote):
        request = PAY if found.pair == rfq.PAY else RECEIVE
        rfq.quoted_contract(request, found, NETWORK, OPERATOR, DELAY)
    assert rfq.read_reply(found.to_json()) == found
    assert is_plain(str(found))


def request(text):
    found = rfq.read_request(Fields.parse(text, "the request").values)
    assert rfq.read_request(found.to_json()) == found


def card(text):
    """Signed after the edit, since a stranger signs whatever card it likes."""
    found = Card.parse(json.dumps(signed_card(Fields.parse(text, "the card").values, SECRET)))
    assert is_plain(found.name) and found.market.cost_of(1000) >= 1000


class Payee:
    """An LNURL server that gives one reply to everything."""

    def __init__(self, text):
        self.request = lambda request: Reply(200, to_bytes(text))

    def close(self):
        pass


def lnurl(destination, text):
    fetcher = Fetcher(lambda host: ["11.22.33.44"], lambda *to: Payee(text))
    assert is_plain(AddressClient(fetcher).invoice(destination, 5))


def lnurls():
    url = "https://payee.test/pay?id=1"
    offer = {"tag": "payRequest", "minSendable": 1, "maxSendable": 9_000, "callback": url, "pr": ""}
    coded = embit_bridge.bech32_encode(
        "lnurl", embit_bridge.to_symbols(url.encode()), bech32m=False
    )
    to = partial(lnurl, text=json.dumps(offer))
    return [
        Sample(to, "bob@payee.test", edit_text),
        Sample(to, url.replace("https", "lnurlp"), edit_text),
        Sample(to, coded, edit_symbols),
        Sample(partial(lnurl, coded), offer, edit_json, to_json),
    ]


def invoices():
    return [Sample(invoice, bolt11.encode(INVOICE, SECRET), or_else(edit_symbols, edit_text))]


def messages():
    replies = (
        *map(quote_for, (PAY, RECEIVE)),
        rfq.Refusal(ID, "amount_out_of_range", (("limit", "500"),)),
        rfq.Status(ID, "settled", 1, HASH, claim_txid=ID),
    )
    return [
        *(Sample(reply, message.to_json(), edit_json, to_json) for message in replies),
        *(Sample(request, message.to_json(), edit_json, to_json) for message in (PAY, RECEIVE)),
        Sample(card, CARD, edit_json, to_json),
    ]


TARGETS = {
    "bolt11": Target(invoices, ProtocolError, text_floods),
    "lnurl": Target(lnurls, ArknodeError, text_floods),
    "rfq": Target(messages, ProtocolError, lambda: ["[" * 200_000, "1" * 200_000]),
}
