"""The diagram of this machine. Tests hold it against the real transitions."""

from arknode.actors.machine import Diagram

_PUBLISHED = "waiting_for_delay sweep_stored sweep_broadcast"

DIAGRAM = Diagram(
    "exit",
    "Unilateral exit",
    {
        "pending": "waiting for a look at the chain",
        "publishing": "its ancestors go on chain",
        "waiting_for_delay": "on chain, and timelocked",
        "sweep_stored": "its final spend is made",
        "sweep_broadcast": "waiting to be buried",
        "completed": "in the on-chain wallet",
        "failed": "given up, or overtaken",
    },
    ("pending",),
    ("completed", "failed"),
    (
        ("pending", "publishing", "surveyed"),
        ("pending publishing", "waiting_for_delay", "path confirmed"),
        ("pending publishing waiting_for_delay", "sweep_stored", "delay over"),
        ("pending publishing waiting_for_delay sweep_stored", "sweep_broadcast", "sweep seen"),
        (f"publishing {_PUBLISHED}", "completed", "sweep final"),
        ("sweep_broadcast", "sweep_stored", "sweep evicted"),
        ("sweep_stored sweep_broadcast", "waiting_for_delay", "reorg"),
        (_PUBLISHED, "publishing", "reorg of an ancestor"),
        (f"pending publishing {_PUBLISHED}", "failed", "cancelled, swept or spent"),
    ),
)
