"""The diagram of this machine. Tests hold it against the real transitions."""

from arknode.actors.machine import Diagram

_CLAIMED = "PendingForfeit Forfeiting Spending"

DIAGRAM = Diagram(
    "vtxo",
    "VTXO",
    {
        "Live": "spendable",
        "Expired": "the operator can sweep it",
        "PendingForfeit": "reserved, to be given up for a forfeit",
        "Forfeiting": "its forfeit may be signed",
        "Forfeited": "given up for a confirmed transaction",
        "Spending": "reserved for a payment",
        "UnilateralExit": "on its way to the chain without the operator",
        "Spent": "paid away, or exited",
        "Failed": "lost to a fatal error",
    },
    ("Live", "Expired"),
    ("Forfeited", "Spent", "Failed"),
    (
        ("Live", "Expired", "expiry"),
        ("Expired", "Live", "a reorg undoes its expiry"),
        ("Live Expired", "PendingForfeit", "reserved, or due for refresh"),
        ("Live Expired PendingForfeit", "Forfeiting", "forfeit requested"),
        ("PendingForfeit Forfeiting UnilateralExit", "Forfeited", "commitment confirmed"),
        ("Live", "Spending", "reserved"),
        ("Expired", "Spending", "a signed payment is taken up"),
        ("Spending", "Spent", "payment finalized"),
        (f"Live {_CLAIMED}", "UnilateralExit", "asked, fraud, or critical"),
        ("Expired", "UnilateralExit", "unswept, and no round takes it"),
        ("UnilateralExit", "Spent", "exit confirmed"),
        (f"Live Expired {_CLAIMED} UnilateralExit", "Spent", "spent elsewhere"),
        (f"Live Expired {_CLAIMED}", "Failed", "fatal error"),
        (_CLAIMED, "Live", "released"),
        (_CLAIMED, "Expired", "released after expiry"),
        *(("UnilateralExit", state, "exit failed") for state in f"Live Expired {_CLAIMED}".split()),
        *(("Forfeited", state, "reorg") for state in ("PendingForfeit", "Forfeiting")),
        ("Forfeited", "UnilateralExit", "reorg"),
    ),
)
