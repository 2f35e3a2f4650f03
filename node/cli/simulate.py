"""The command that hunts for lost sats."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from arknode.cli import output
from arknode.cli.devnet import needing_devnet
from arknode.cli.options import DEVELOP
from arknode.messages.errors import InvalidInput

app = typer.Typer()


class Conditions(enum.StrEnum):
    MAINNET = "mainnet"
    DEVNET = "devnet"


@app.command(rich_help_panel=DEVELOP)
def simulate(
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The first run's seed.")] = 0,
    runs: Annotated[int, typer.Option(min=1, metavar="K", help="Seeds to run, counting up.")] = 1,
    operations: Annotated[int, typer.Option(min=1, metavar="N", help="In each run.")] = 50,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Processes to use.")] = 1,
    shrink: Annotated[int, typer.Option(min=0, metavar="N", help="Failures to shrink.")] = 1,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write each failure, with its whole dumps, to SEED.json."),
    ] = None,
    replay: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Play a saved schedule instead.")
    ] = None,
    like: Annotated[
        Conditions | None,
        typer.Option(help="The conditions of every run. By default half the seeds have each."),
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Add a line for each run, and skip those that it has."),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Play on this Dask scheduler's workers.")
    ] = None,
    timeout: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**6, metavar="SECONDS", help="Fail a run that takes longer as hung."
        ),
    ] = None,
) -> None:
    """Run wallets and an operator through random work and faults, and check every sat."""
    if cluster is not None and (jobs > 1 or not cluster):
        raise InvalidInput("--cluster takes a scheduler's address, and no --jobs: its workers play")
    with needing_devnet():
        from arknode.sim.campaign import campaign
        from arknode.sim.schedule import like_of
        from arknode.sim.simulate import draw, load

        drawn = (draw(each, operations, like_of(each)) for each in range(seed, seed + runs))
        schedules = [load(replay)] if replay else list(drawn)
        if like:
            profile = None if like is Conditions.DEVNET else like.value
            schedules = [replace(schedule, like=profile) for schedule in schedules]
        with output.progress("Simulating") as say:
            summary = campaign(
                schedules,
                jobs=jobs,
                shrunk=shrink,
                progress=lambda so_far: say(f"{so_far.runs} runs, {len(so_far.failed)} failed"),
                results=results,
                cluster=cluster,
                timeout=timeout,
            ).as_json()
    output.show(summary, _describe(summary))
    if save:
        _save(save, summary["violations"])
    if summary["violations"]:
        raise typer.Exit(1)


def _save(folder: Path, failures: list[dict[str, Any]]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for failure in failures:
            text = json.dumps(failure["schedule"] | {"failure": failure})
            (folder / f"{failure['seed']}.json").write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"cannot write to {folder}: {error.strerror}") from None


def _describe(summary: dict[str, Any]) -> Iterator[str]:
    def counts(name: str) -> list[str]:
        return [f"{count:>7,}  {what}" for what, count in summary[name].items()]

    done = sum(summary["operations"].values())
    yield from output.fields(
        {
            "Operations": counts("operations"),
            "Faults": counts("faults"),
            "Deadlines": counts("deadlines"),
            "Transitions": counts("transitions"),
            "Never reached": summary["unreached"],
            "Runs": f"{summary['runs']:,}, with {done:,} operations in {summary['seconds']} s",
            "Speed": f"{done / max(summary['cpu_seconds'], 0.01):.0f} operations a CPU second",
            "Code": summary["code"] + _resumption(summary),
            "Digest": summary["digest"],
            "Violations": str(len(summary["violations"])),
        }
    )
    for failure in summary["violations"]:
        yield ""
        yield from output.fields(
            {
                "Seed": str(failure["seed"]),
                "Broke": f"{failure['invariant']}: {failure['message']}",
                "Replay": failure["replay"],
                "Schedule": json.dumps(failure["schedule"]),
                "Actors": [
                    f"{name} {actor['address']} {actor['state']}"
                    for name, dump in failure["dumps"].items()
                    for actor in dump["actors"]
                ],
            }
        )


def _resumption(summary: dict[str, Any]) -> str:
    resumed, outdated = summary["resumed"], summary["outdated"]
    told = f"; the results file had {resumed:,} of these runs, and {outdated:,} of other code"
    return told if resumed or outdated else ""
