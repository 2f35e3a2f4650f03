import json
import re

import pytest

from arknode import NotFound
from arknode.adapters.signer import BranchSigner
from arknode.dump import sequence, text
from arknode.protocol.keys import Account
from arknode.protocol.network import Network
from tests.node.dump.scenes import open_shop, stuck_payment


def every_form(node, **options):
    dump = node.dump(**options)
    traces = [node.trace(movement.id, **options) for movement in node.history()]
    forms = [json.dumps(dump.as_json()), text.render(dump), node.dump_html(**options)]
    for trace in traces:
        forms += [json.dumps(trace.as_json()), sequence.render(trace), sequence.mermaid(trace)]
    return "\n".join(forms)


def test_nothing_private_survives(world, bob):
    node, _ = open_shop(world, "Mustermann")
    world.chain.auto_mine = False
    node.deposit(123_456)
    world.chain.mine(1)
    node.sync()
    node.board().wait()
    world.chain.auto_mine = True
    stuck_payment(world, node, bob, label="rent for grandma", key="docket-x")
    plain, redacted = every_form(node), every_form(node, redact=True)
    private = [
        *("Mustermann", "grandma", "21000", "21,000", "123456", "123,456", "50000"),
        *(movement.id for movement in node.history()),
        *(coin.outpoint[:12] for coin in node.vtxos()),
        *(str(coin.expires_at) for coin in node.vtxos()),
        str(int(world.now)),
    ]
    for word in private:
        assert word in plain
        assert not re.search(rf"(?<![\w@.]){re.escape(word)}", redacted), word
    assert re.findall("[0-9a-f]{12}|t?ark1|bcrt1|docket", redacted) == []
    assert "operator_unreachable" in redacted and "ValueError" in redacted


def test_pseudonyms_agree_within_a_wallet_and_differ_between_wallets(world, alice, bob):
    operation = stuck_payment(world, alice, bob)
    first = alice.dump(redact=True)
    alice.process.restart()
    second = alice.dump(redact=True)
    (named,) = first.operations
    assert named.id == second.operations[0].id == alice.trace(operation.id, redact=True).id
    (coin,) = [actor for actor in second.actors if actor.state == "Spending"]
    assert (coin.operations, coin.waiting_for) == ((named.id,), f"operation {named.id}")

    world.operator.start()
    operation.result()
    bob.sync()
    ours = {actor.address for actor in alice.dump(kind="vtxo", redact=True).actors}
    (theirs,) = bob.dump(kind="vtxo", redact=True).actors
    assert alice.trace(named.id).id == operation.id
    assert theirs.address not in ours
    with pytest.raises(NotFound):
        alice.dump(theirs.address)


def test_a_redacted_dump_can_be_paged(alice):
    alice.grant(1_000, 2_000, 3_000)
    first = alice.dump(kind="vtxo", limit=2, redact=True)
    rest = alice.dump(kind="vtxo", after=first.next, redact=True)
    assert first.actors + rest.actors == alice.dump(kind="vtxo", redact=True).actors


def test_no_secret_is_in_a_plain_dump_at_any_moment_of_a_round(world, alice, monkeypatch):
    account = Account.from_mnemonic(alice.mnemonic(), Network.REGTEST)
    secrets = [alice.mnemonic()[:20], account.secret(0).hex(), account.xpub]
    begin = BranchSigner.__init__

    def noted(self, secret, *rest):
        secrets.append(secret.hex())
        begin(self, secret, *rest)

    monkeypatch.setattr(BranchSigner, "__init__", noted)
    alice.grant(5_000)
    operation, shown = alice.refresh(all=True), set()
    while operation.status == "pending":
        assert world.step()
        shown.add(json.dumps(alice.dump().as_json()))
    assert len(secrets) == 4
    assert any("nonces_sent" in form and account.key(0).hex() in form for form in shown)
    assert [secret for secret in secrets if any(secret in form for form in shown)] == []
