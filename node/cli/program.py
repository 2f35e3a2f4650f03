"""The parser: it gathers the command modules and gives each command the global options."""

from __future__ import annotations

import importlib
import logging
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from arknode.cli import invocation, options, output
from arknode.messages.errors import ArknodeError

_PANELS = (options.WALLET, options.MONEY, options.INSPECT, options.DEVELOP)
_HELP = ["-h", "--help"]


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A negative number is an argument, so that it is refused as an amount, not an option."""
        own = (param for param in self.params if param not in GLOBALS)
        if "url" in invocation.given and any("--url" in param.opts for param in own):
            raise invocation.usage("this command has a --url of its own: put it after the command")
        valued = {
            name
            for param in self.params
            if isinstance(param, TyperOption) and not param.is_flag
            for name in param.opts
        }
        guarded = [
            f" {arg}" if re.match(r"-[\d.]", arg) and before not in valued else arg
            for before, arg in zip(["", *args], args, strict=False)
        ]
        return super().parse_args(ctx, guarded)


def run(args: list[str]) -> int:
    # httpx would load its own command line, with click and pygments, and does without if it fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    root = build(args)
    if os.environ.get("ARKNODE_DEBUG"):
        logging.basicConfig()
        logging.getLogger("arknode").setLevel(logging.DEBUG)
    if not args and not os.environ.get("_ARKNODE_COMPLETE"):
        args = ["--help"]
    try:
        status = root.main(args, "arknode", standalone_mode=False)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "arknode")
        raise invocation.usage(f"{error.format_message()} (see `{path} --help`)") from None
    except SystemExit as error:
        if isinstance(error.__context__, BrokenPipeError):  # The parser makes it exit status 1.
            raise BrokenPipeError from None
        raise
    except typer.Abort:
        raise ArknodeError("cancelled at the prompt", "interrupted") from None
    if status == invocation.INTERRUPTED:
        raise KeyboardInterrupt
    return status if isinstance(status, int) else 0


def build(args: Sequence[str] = ()) -> TyperGroup:
    """With the commands that `args` may run. If it names none, or asks for help, with them all."""
    app = typer.Typer(callback=_root, context_settings={"help_option_names": _HELP})
    groups = list(command_groups())
    named = [commands for commands in groups if not _names(commands).isdisjoint(args)]
    for commands in named if named and set(_HELP).isdisjoint(args) else groups:
        app.add_typer(commands)
    for info in _declared(app):
        info.cls = _Command
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    root.commands = dict(sorted(root.commands.items(), key=lambda item: _place(item[1])))
    _add_globals(root)
    return root


def command_groups() -> Iterator[typer.Typer]:
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        if not module.name.startswith("_"):
            loaded = importlib.import_module(f"arknode.cli.{module.name}")
            if commands := getattr(loaded, "app", None):
                yield commands


def _names(app: typer.Typer) -> set[str]:
    commands = {
        info.name or getattr(info.callback, "__name__", "") for info in app.registered_commands
    }
    return {name.replace("_", "-") for name in commands} | {
        str(info.name) for info in app.registered_groups
    }


def _declared(app: typer.Typer) -> Iterator[typer.models.CommandInfo]:
    yield from app.registered_commands
    for group in app.registered_groups:
        if group.typer_instance:
            yield from _declared(group.typer_instance)


def _place(command: Any) -> tuple[int, bool, str]:
    panel = command.rich_help_panel
    rank = _PANELS.index(panel) if panel in _PANELS else len(_PANELS)
    return rank, command.name != "init", command.name


def _add_globals(command: Any) -> None:
    for param in command.get_params(typer.Context(command, help_option_names=_HELP)):
        if not (param.required or param.multiple or param.nargs != 1):
            param.process_value = partial(_convert_if_given, param.process_value)
    own = {name for param in command.params for name in param.opts}
    command.params += [param for param in GLOBALS if own.isdisjoint(param.opts)]
    for param in command.params:
        if getattr(param, "is_flag", False):
            param.metavar = ""  # Else help shows "<bool>", as if a value had to follow.
    for child in getattr(command, "commands", {}).values():
        _add_globals(child)


def _convert_if_given(convert: Callable[[Any, Any], Any], ctx: Any, value: Any) -> Any:
    """Typer loads pydantic to convert even an absent value, and that takes 100 ms."""
    return None if value is None else convert(ctx, value)


def _remember(name: str, ctx: Any, value: Any) -> None:
    """A global option is text or a flag, so it needs no conversion."""
    if value not in (None, False):
        invocation.given[name] = value


def _global(name: str, help: str, metavar: str | None = None) -> Any:
    panel = "Global options"
    return typer.Option(
        name,
        help=help,
        metavar=metavar,
        rich_help_panel=panel,
        expose_value=False,
    )


_DIR = _global("--dir", "The wallet; else $ARKNODE_DIR, else ~/.arknode.", "DIR")
_JSON = _global("--json", "Print one JSON object.")
_SECRET = _global("--passphrase-file", "Else $ARKNODE_PASSPHRASE, else a prompt.", "FILE")
_URL = _global("--url", "A node's HTTP API, in place of a directory.", "URL")
_TOKEN = _global("--token-file", "The token for --url; else $ARKNODE_TOKEN.", "FILE")


def _global_options(
    dir: Annotated[str | None, _DIR] = None,
    json: Annotated[bool, _JSON] = False,
    passphrase_file: Annotated[str | None, _SECRET] = None,
    url: Annotated[str | None, _URL] = None,
    token_file: Annotated[str | None, _TOKEN] = None,
) -> None:
    """Only its parameters are used."""


def _parameters_of_globals() -> list[Any]:
    holder = typer.Typer(add_completion=False)
    holder.command()(_global_options)
    params: list[Any] = typer.main.get_command(holder).params
    for param in params:
        param.process_value = partial(_remember, param.name)
    return params


GLOBALS = _parameters_of_globals()


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        output.show({"version": version("arknode")}, f"arknode {version('arknode')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """An Ark wallet and node. New here? `arknode demo` shows it all on a private network."""
