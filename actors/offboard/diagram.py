"""The diagram of this machine. Tests hold it against the real transitions."""

from arknode.actors.machine import Diagram

DIAGRAM = Diagram(
    "offboard",
    "Offboard",
    {
        "splitting": "making a coin of the exact amount",
        "registering": "waiting for the operator to list it",
        "ready": "asking for a transaction",
        "prepared": "its forfeits may be out",
        "signed": "broadcasting",
        "confirming": "visible on chain",
        "settled": "booked, and watched for a reorg",
        "failed": "its coins are free",
    },
    ("splitting", "ready"),
    ("settled", "failed"),
    (
        ("splitting", "registering", "split paid"),
        ("registering", "ready", "split registered"),
        ("ready", "prepared", "transaction verified"),
        ("prepared", "signed", "operator signed"),
        ("ready prepared signed failed", "confirming", "an attempt is seen"),
        ("ready prepared signed confirming failed", "settled", "deep enough"),
        ("settled", "confirming", "reorg"),
        ("prepared signed confirming", "ready", "the attempt is lost"),
        (
            "splitting registering ready prepared signed confirming",
            "failed",
            "refused, or coins gone",
        ),
    ),
)
