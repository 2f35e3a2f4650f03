"""Other people's tools, on the file that `arknode openapi` prints."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from arknode.web.routes import ROUTES
from tests.node.cli.shell import arknode
from tests.node.server.serving import serving


@pytest.fixture
def document(tmp_path):
    (path := tmp_path / "openapi.json").write_text(arknode("openapi").out)
    return path


def tool(name, *args, cwd):
    command = [Path(sys.executable).with_name(name), *args]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_schemathesis_finds_nothing(world, alice, document, tmp_path):
    alice.grant(50_000)
    alice.invoices.create(1_000)
    with serving(alice, wait_seconds=0, burst=10**6) as served:
        options = {
            "--url": served.url,
            "--header": f"Authorization: Bearer {served.token('admin', 'the-fuzzer')}",
            "--seed": "17",
            "--max-examples": "3",
            "--phases": "fuzzing",
            "--generation-database": "none",
            # No schema can say that an address is well formed, or that the wallet can afford it.
            "--exclude-checks": "positive_data_acceptance",
            # The first never ends, and with the second it would revoke its own token.
            "--exclude-path-regex": "^/v1/events$|/revoke$",
        }
        flags = (f"{name}={value}" for name, value in options.items())
        report = tool("schemathesis", "run", document, *flags, cwd=tmp_path)
    assert f"Tested: {len(ROUTES) - 1}" in report and "Authentication failed" not in report
    assert alice.balance().total == 50_000 and not world.unexpected_dead_letters()


def test_a_generated_client_pays_an_invoice(alice, bob, document, tmp_path, monkeypatch):
    alice.grant(50_000)
    invoice = bob.invoices.create(21_000)
    tool("clientele", "start-api", "--file", document, "--output", "generated", cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with serving(alice) as served:
        monkeypatch.setenv("BASE_URL", served.url)
        monkeypatch.setenv("HEADERS", f'{{"Authorization": "Bearer {served.token("spend")}"}}')
        api = importlib.import_module("generated.client")
        started = api.pay(data=api.schemas.PayRequest(to=invoice.uri, key="order-1"))
        assert api.operation_result(id=started.id).status == "successful"
        assert api.balance().total == 29_000
    assert bob.invoices.wait(invoice.id).status == "paid"
