"""The diagram of this machine. Tests hold it against the real transitions."""

from arknode.actors.machine import Diagram

DIAGRAM = Diagram(
    "transfer",
    "Out-of-round payment",
    {
        "prepared": "built, unsigned",
        "submitting": "the operator may have it",
        "finalizing": "past the point of no return",
        "completed": "paid",
        "failed": "its coins are free",
    },
    ("prepared", "submitting"),
    ("completed", "failed"),
    (
        ("prepared", "submitting", "committed"),
        ("submitting", "finalizing", "operator signed"),
        ("finalizing", "completed", "finalized"),
        ("prepared", "failed", "aborted"),
        ("submitting", "failed", "refused"),
    ),
)
