"""`arknode delegate serve` as a real process."""

import signal

import httpx

from tests.node.cli.shell import finished


def test_a_wallet_serves_as_a_delegate_until_it_is_stopped(carol):
    assert "never been a delegate" in carol("delegate", "requests").line()
    serve = ("delegate", "serve", "--listen", "127.0.0.1:0")
    assert "max_batch is a whole number" in carol(*serve, "--max-batch", 0).line()
    with carol.spawn(*serve, "--fee", 500) as process:
        url = next(line for line in process.stderr if "Delegate:" in line).split()[1].rstrip(",")
        info = httpx.get(f"{url}/v1/delegator/info").json()
        assert (info["fee"], info["delegateAddress"]) == ("500", carol.address())
        shown = carol.json("delegate", "requests")
        assert (shown["server"]["serving"], shown["server"]["key"]) == (True, info["pubkey"])
        process.send_signal(signal.SIGTERM)
        assert finished(process).status == 0
    assert "no: run `arknode delegate serve`" in carol("delegate", "requests").out
