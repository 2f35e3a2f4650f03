"""The diagram of this machine. Tests hold it against the real transitions."""

from arknode.actors.machine import Diagram

_UNSIGNED = "registering registered acked nonces_sent tree_signed"

DIAGRAM = Diagram(
    "round",
    "Round",
    {
        "assembling": "gathering packages",
        "registering": "offering its intent",
        "registered": "waiting for a batch",
        "acked": "in a batch",
        "nonces_sent": "tree verified",
        "tree_signed": "waiting for the commitment",
        "signatures_sent": "past the point of no return",
        "waiting": "for a block, or to try again",
        "confirmed": "booked, and watched for a reorg",
        "withdrawing": "deleting its intent",
        "failed": "its coins go back to the wallet",
    },
    ("assembling",),
    ("confirmed", "failed"),
    (
        ("assembling", "registering", "start"),
        ("registering", "registered", "intent accepted"),
        ("registering registered", "acked", "a batch lists it"),
        ("acked", "nonces_sent", "tree proposed"),
        ("nonces_sent", "tree_signed", "nonces aggregated"),
        ("acked nonces_sent tree_signed", "signatures_sent", "forfeits wanted"),
        ("signatures_sent", "waiting", "batch over"),
        (f"{_UNSIGNED} signatures_sent waiting", "confirmed", "commitment confirmed"),
        ("confirmed", "waiting", "reorg"),
        (_UNSIGNED, "waiting", "trouble once it may have signed"),
        ("registered acked waiting", "registering", "another try"),
        (_UNSIGNED, "withdrawing", "trouble before it signed"),
        ("withdrawing", "failed", "intent deleted"),
        ("waiting", "failed", "no commitment can confirm"),
        ("assembling registering", "failed", "cancelled"),
    ),
)
