import json

from arknode.devnet.server import serve_in_background
from tests.node.cli.shell import arknode


def test_the_commands_play_the_rest_of_lightning():
    with serve_in_background() as server:

        def lightning(*line):
            return arknode("devnet", "lightning", *line, "--url", server.url)

        invoice = lightning("invoice", "5000", "--description", "tea").out.strip()
        assert invoice.startswith("lnbcrt50u1") and "not paid" in lightning("status", invoice).out
        assert json.loads(lightning("pay", invoice, "--json").out)["state"] == "settled"
        for line, problem in (
            (("pay", invoice), "already paid"),
            (("pay", invoice[:-1]), "checksum"),
            (("invoice", "5", "--description", "x" * 700), "639 bytes"),
            (("faults", "rude"), "no fault 'rude'"),
        ):
            refused = lightning(*line)
            assert refused.status != 0 and problem in refused.err
        assert "slow=5, greedy" in lightning("faults", "greedy", "slow=5").out
        assert server.call(lambda devnet: devnet.solver.faults.slow) == 5
        assert "none" in lightning("faults").out
