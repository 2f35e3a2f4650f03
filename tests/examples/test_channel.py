import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "channel.py"


def test_channel_closes_each_of_three_ways():
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=180)
    assert run.returncode == 0, run.stderr
    assert [line for line in run.stdout.splitlines() if not line.endswith(" is open")] == [
        "final spend: the hub gets 20000 sat on chain, less fees",
        "refund: the client gets 50000 sat on chain, less fees",
        "cooperative close: the hub gets 20000 sat off chain",
        "the client's books add up",
        "the hub's books add up",
    ]
