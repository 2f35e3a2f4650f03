"""Each state machine's diagram, as data. Tests hold it against the real transitions."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.dump.wording import mermaid_text


@dataclass(frozen=True, slots=True)
class Machine:
    """States go by their labels in dumps, in the order of a run that goes well."""

    kind: str
    title: str
    states: dict[str, str]
    """Each with its meaning."""
    starts: tuple[str, ...]
    ends: tuple[str, ...]
    rules: tuple[tuple[str, str, str], ...]
    """Sources with spaces between, their target, and when."""

    @property
    def edges(self) -> dict[tuple[str, str], str]:
        edges: dict[tuple[str, str], str] = {}
        for sources, target, when in self.rules:
            for source in sources.split():
                earlier = edges.get((source, target))
                edges[source, target] = f"{earlier}, or {when}" if earlier else when
        return edges

    def mermaid(self) -> str:
        lines = [f"[*] --> {state}" for state in self.starts]
        lines += [f"{a} --> {b}: {mermaid_text(when)}" for (a, b), when in self.edges.items()]
        lines += [f"{state} --> [*]" for state in self.ends]
        return "\n    ".join(["stateDiagram-v2", *lines])


_CLAIMED = "PendingForfeit Forfeiting Spending"

VTXO = Machine(
    "vtxo",
    "VTXO",
    {
        "Live": "spendable",
        "Expired": "only a round can recover it",
        "PendingForfeit": "reserved for a round or an offboard",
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

_UNSIGNED = "registering registered acked nonces_sent tree_signed"

ROUND = Machine(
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

TRANSFER = Machine(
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

OFFBOARD = Machine(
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

_PUBLISHED = "waiting_for_delay sweep_stored sweep_broadcast"

EXIT = Machine(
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

MACHINES = (VTXO, ROUND, TRANSFER, OFFBOARD, EXIT)
