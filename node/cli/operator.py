"""The command that shows the operator's terms."""

from __future__ import annotations

import typer

from arknode.cli import output, session
from arknode.cli.options import INSPECT
from arknode.cli.output import sats, when

app = typer.Typer()

_EXAMPLES = {
    "board": "to board",
    "refresh_new": "to refresh a new coin",
    "refresh_due": "to refresh a coin that is due",
    "leave": "to leave with a coin that is due",
}


@app.command(rich_help_panel=INSPECT)
def operator() -> None:
    """Show the operator's limits, delays and fees, as last read; `sync` reads them again."""
    from arknode.api.operator_views import EXAMPLE_SATS

    with session.reader() as wallet:
        terms = wallet.operator_terms()

    def delay(value: int) -> str:
        return _span(value) if terms.delay_unit == "seconds" else f"{value} blocks"

    gap, lifetime, period = terms.expiry_gap, terms.batch_lifetime, terms.session_period
    rows = {
        "network": terms.network,
        "version": terms.version,
        "signer": terms.signer,
        "retired keys": [
            f"{key} (cutoff {when(cutoff) or 'not set'})"
            for key, cutoff in terms.deprecated_signers.items()
        ],
        "coin amounts": _range(max(terms.dust, terms.min_vtxo), terms.max_vtxo),
        "on-chain amounts": _range(terms.min_utxo, terms.max_utxo),
        "coins last": _span(lifetime) if lifetime else "unknown until the wallet holds one",
        "joining a batch": f"only with at most {_span(gap)} left" if gap else "",
        "exit delay": delay(terms.exit_delay),
        "boarding delay": delay(terms.boarding_delay),
        "a batch takes": _span(terms.session_seconds),
        "next session": f"{when(terms.next_session)}, then every {_span(period)}" if period else "",
        "paying on chain": ", or ".join(terms.ways_on_chain),
        f"fees on {sats(EXAMPLE_SATS)}": [
            f"{sats(fee)} {_EXAMPLES[name]}" for name, fee in terms.example_fees.items()
        ],
        "fee programs": [f"{name}: {text}" for name, text in terms.fee_programs.items() if text],
    }
    output.show(terms.as_json(), output.fields(rows))


def _range(least: int, most: int | None) -> str:
    if most == 0:
        return "none are taken"
    return f"{sats(least)} or more" if most is None else f"{sats(least)} to {sats(most)}"


def _span(seconds: int) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit} ({seconds:,} s)"
    return f"{seconds:,} s"
