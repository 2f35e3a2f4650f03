"""Scenes and checks that the tests of swaps share."""

import json

from arknode.sim.transport import Fault, Request
from arknode.storage.lightning import find_swap
from tests.books import assert_at_rest, assert_audited

FUNDS, AMOUNT, FEE = 200_000, 50_000, 151
ASKED, ARRIVES = 20_000, 19_940
HOUR = 3_600


def use(world, node, solver="devnet"):
    node.lightning.use(json.dumps(world.devnet.site.solver(solver).card(url_of(world, solver))))
    return node


def url_of(world, solver="devnet"):
    return f"{world.devnet.url}/solvers/{solver}"


def stored(node, swap):
    with node.process.store.read() as view:
        return find_swap(view, swap.id)


def secret_of(node, swap):
    return node.process.env.signer.preimage(stored(node, swap).secret)


def is_in_store(node, secret):
    with node.process.store.read() as view:
        needles = secret, secret.hex().encode()
        return any(needle in value for _, value in view.scan(b"") for needle in needles)


def lockups(world, node, swap):
    """By the operator's records."""
    return list(world.operator.records.vtxos_of(stored(node, swap).deal.script))


def stuck(world, node, amount=AMOUNT):
    """A payment whose solver has gone since it quoted. Gives it, with its swap."""
    invoice = world.lightning.invoice(amount)
    world.solver.faults.silent = False
    node.pay(invoice, dry_run=True)
    world.solver.faults.silent = True
    payment = node.pay(invoice)
    assert world.run_until(lambda: node.lightning.swap(invoice).status == "locked", 600)
    return payment, node.lightning.swap(invoice)


def pass_refund_time(world, swap):
    """By the chain's median time too."""
    world.advance(max(1, swap.refund_at + 2 * HOUR - world.now))


def assert_sound(node, total=None):
    assert_at_rest(node)
    assert_audited(node)
    assert total is None or node.balance().spendable == node.balance().total == total


def assert_refunded(node, payment, total=FUNDS, received=FUNDS):
    """Its coins are back, and nothing shows them as income."""
    assert (payment.status, payment.movement.problem.code) == ("failed", "swap_refunded")
    assert_sound(node, total)
    assert sum(each.amount for each in node.history() if each.amount > 0) == received
    assert node.books.statement().received == received


def losing(node, path, fault=Fault.LOSE_REPLY, times=1):
    """Spoil the next requests to that path. Gives the list of those that were."""
    spoilt = []

    def intercept(subject):
        is_it = isinstance(subject, Request) and subject.path.endswith(path)
        if is_it and len(spoilt) < times:
            spoilt.append(subject)
            return fault
        return None

    node.process.intercept = intercept
    return spoilt


def overhear(node):
    """Gives the list that each of its requests is added to."""
    heard = []
    node.process.intercept = lambda it: heard.append(it) if isinstance(it, Request) else None
    return heard


def quote_requests(heard):
    return [json.loads(it.body) for it in heard if it.path == "/v1/swap"]
