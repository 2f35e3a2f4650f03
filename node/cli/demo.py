"""The command that shows the whole story."""

from __future__ import annotations

import time

import typer

from arknode.cli import invocation, output, session
from arknode.cli.devnet import Like, needing_devnet
from arknode.cli.options import DEVELOP
from arknode.messages.errors import ArknodeError

app = typer.Typer()


@app.command(rich_help_panel=DEVELOP)
def demo(like: Like = None) -> None:
    """Watch two wallets live through it all, on a private devnet. Nothing is kept."""
    steps: list[dict[str, object]] = []
    with needing_devnet(), session.on_stop(session.interrupt):
        from arknode.demo.stage import private_stage
        from arknode.demo.story import SCENES

        with private_stage(like and like.value) as stage:
            for number, scene in enumerate(SCENES, 1):
                title, began = scene.__doc__ or scene.__name__, time.monotonic()
                step: dict[str, object] = {"name": scene.__name__, "title": title, "ok": False}
                steps.append(step)
                try:
                    with output.progress(title):
                        detail = scene(stage)
                except ArknodeError as error:
                    message = f"step {number} ({title}) failed: {error.message}"
                    output.failure("demo_failed", message, {"ok": False, "steps": steps})
                    raise typer.Exit(1) from None
                step.update(ok=True, detail=detail, seconds=round(time.monotonic() - began, 2))
                if not invocation.wants_json():
                    lines = (f"    {line}" for line in detail.splitlines())
                    output.show({}, f"{number:>2}. {title} ({step['seconds']:.1f} s)", lines)
    output.show({"ok": True, "steps": steps})
