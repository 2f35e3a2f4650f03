"""The commands that serve and steer a development network."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from arknode.cli import devnet_assets, devnet_lightning, invocation, output
from arknode.cli.devnet_client import PORT, URL, Url, post
from arknode.cli.options import DEVELOP
from arknode.messages.errors import ArknodeError, Refused

if TYPE_CHECKING:
    from arknode.devnet.server import Server

DIRECTORY = "~/.arknode-devnet"

app, commands = typer.Typer(), typer.Typer()
app.add_typer(
    commands, name="devnet", help="Serve and steer a private test network.", rich_help_panel=DEVELOP
)

commands.add_typer(devnet_lightning.commands, name="lightning", help="Play the rest of Lightning.")
commands.command()(devnet_assets.issue)


class ClockMode(enum.StrEnum):
    SHIFTED = "shifted"
    WALL = "wall"


class Dialect(enum.StrEnum):
    ELECTRS = "electrs"
    MEMPOOL = "mempool"


class Likeness(enum.StrEnum):
    MAINNET = "mainnet"


Like = Annotated[
    Likeness | None,
    typer.Option(help="Take on a public network's terms, explorer, rate limits and block times."),
]


class Switch(enum.StrEnum):
    START = "start"
    STOP = "stop"


def _trait(metavar: str | None, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="The chain and the servers")


def _term(metavar: str | None, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="The operator's terms")


@commands.command()
def serve(
    port: Annotated[int, typer.Option(metavar="P", help="On loopback; 0 takes any.")] = PORT,
    clock: Annotated[
        ClockMode, typer.Option(help="A shifted clock starts in 2020 and can be advanced.")
    ] = ClockMode.SHIFTED,
    like: Like = None,
    auto_mine: Annotated[
        bool | None, _trait(None, "Bury each transaction at once. On, unless blocks are timed.")
    ] = None,
    block_seconds: Annotated[float | None, _trait("SECONDS", "Mine this often; 0 is off.")] = None,
    dialect: Annotated[Dialect | None, _trait(None, "Which Esplora the explorer is.")] = None,
    explorer_limit: Annotated[int | None, _trait("N", "Requests an hour; 0 is no limit.")] = None,
    operator_limit: Annotated[int | None, _trait("N", "Requests in ten seconds.")] = None,
    batch_lifetime: Annotated[int | None, _term("SECONDS", "A multiple of 512.")] = None,
    exit_delay: Annotated[int | None, _term("SECONDS", "A multiple of 512.")] = None,
    boarding_delay: Annotated[int | None, _term("SECONDS", "A multiple of 512.")] = None,
    checkpoint_delay: Annotated[int | None, _term("SECONDS", "A multiple of 512.")] = None,
    session_seconds: Annotated[int | None, _term("SECONDS", "The most a batch takes.")] = None,
    min_intents: Annotated[int | None, _term("N", "A batch waits for this many.")] = None,
    gather_seconds: Annotated[float | None, _term("SECONDS", "But no longer than this.")] = None,
    input_fee: Annotated[str | None, _term("FEE", "For a VTXO: sats, or a CEL program.")] = None,
    deposit_fee: Annotated[str | None, _term("FEE", "For a deposit.")] = None,
    output_fee: Annotated[str | None, _term("FEE", "For a new VTXO.")] = None,
    onchain_fee: Annotated[str | None, _term("FEE", "For an on-chain output.")] = None,
    max_amount: Annotated[int | None, _term("SATS", "Of one coin; -1 is no limit.")] = None,
    expiry_gap: Annotated[
        int | None, _term("SECONDS", "A batch refuses a coin with more life left; 0 is off.")
    ] = None,
    schedule: Annotated[int | None, _term("MINUTES", "Run batches only this often.")] = None,
    schedule_window: Annotated[int, _term("SECONDS", "And then for this long.")] = 60,
    offboard: Annotated[bool | None, _term(None, "Serve the offboard extension.")] = None,
    error_details: Annotated[bool | None, _term(None, "Give refusals their details.")] = None,
    retired_signer: Annotated[bool | None, _term(None, "List a signer past its cutoff.")] = None,
    delegate_fee: Annotated[int, _trait("SATS", "What the delegate asks for a request.")] = 0,
) -> None:
    """Serve a regtest chain, its Esplora API, an operator and a delegate. State is in --dir."""
    directory = invocation.directory(DIRECTORY)
    traits: dict[str, Any] = {
        "block_seconds": block_seconds,
        "dialect": dialect and dialect.value,
        "explorer_limit": explorer_limit,
        "operator_limit": operator_limit,
        "retired_signer": retired_signer,
        "batch_expiry": batch_lifetime,
        "exit_delay": exit_delay,
        "boarding_delay": boarding_delay,
        "checkpoint_delay": checkpoint_delay,
        "session_seconds": session_seconds,
        "min_intents": min_intents,
        "gather_seconds": gather_seconds,
        "vtxo_max_amount": max_amount,
        "utxo_max_amount": max_amount,
        "max_expiry_gap": expiry_gap,
        "offboard": offboard,
        "error_details": error_details,
    }
    fees = {
        "offchain_input": input_fee,
        "onchain_input": deposit_fee,
        "offchain_output": output_fee,
        "onchain_output": onchain_fee,
    }

    def announce(server: Server) -> None:
        urls = {"operator": server.url, "esplora": server.esplora_url}
        urls["solver"] = f"{server.url}/solver"
        urls["delegate"] = server.delegate_url
        delegate.attach(server)
        output.show(
            {"url": server.url, **urls, "directory": str(directory)},
            output.fields({**urls, "state": directory}),
            "Ctrl-C stops it. In another terminal:",
            f"  arknode init --operator {server.url} --esplora {server.esplora_url}",
        )

    with needing_devnet():
        from arknode.devnet import server
        from arknode.devnet.operator import SessionSchedule
        from arknode.devnet.profile import Profile
        from arknode.messages.delegate_server import DelegateSettings
        from arknode.sim.devnet_delegate import DevnetDelegate

        programs = {name: _program(fee) for name, fee in fees.items() if fee is not None}
        traits["fees"] = replace(Profile.of(like and like.value).settings.fees, **programs)
        if schedule is not None:
            traits["schedule"] = SessionSchedule(60 * schedule, schedule_window)
        traits |= {"like": like and like.value, "auto_mine": auto_mine}
        given = {name: value for name, value in traits.items() if value is not None}
        delegate = DevnetDelegate(directory / "delegate", DelegateSettings(delegate_fee))
        with contextlib.closing(delegate):
            server.serve(directory, port, clock=clock, on_ready=announce, **given)


@commands.command()
def fund(
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="An on-chain address.")],
    amount: Annotated[str, typer.Argument(metavar="SATS")],
    url: Url = URL,
) -> None:
    """Pay an address from the faucet."""
    from arknode.api import inputs

    if address.strip().lower().startswith("tark1"):
        advice = "fund `arknode address --boarding`, then run `arknode board`"
        raise Refused(f"the faucet pays on chain: {advice}", "invalid_address")
    sats = inputs.sats(amount.strip())
    reply = post(url, "fund", {"address": address, "sats": sats})
    output.show(reply, f"Paid {output.sats(sats)} in {reply.get('txid')}:{reply.get('vout')}")


@commands.command()
def note(amount: Annotated[str, typer.Argument(metavar="SATS")], url: Url = URL) -> None:
    """Mint a note, for `arknode redeem`."""
    from arknode.api import inputs

    reply = post(url, "note", {"sats": inputs.sats(amount.strip())})
    output.show(reply, str(reply.get("note")))


@commands.command()
def mine(blocks: Annotated[int, typer.Argument(metavar="N")] = 1, url: Url = URL) -> None:
    """Mine blocks."""
    reply = post(url, "mine", {"blocks": blocks})
    output.show(reply, f"The chain is at height {reply.get('height')}.")


@commands.command()
def advance(seconds: Annotated[float, typer.Argument(metavar="SECONDS")], url: Url = URL) -> None:
    """Move the clock forward, and the chain with it."""
    reply = post(url, "advance", {"seconds": seconds})
    output.show(reply, f"It is {output.when(reply.get('now'))}, at height {reply.get('height')}.")


@commands.command()
def operator(
    action: Annotated[Switch, typer.Argument(metavar="start|stop")], url: Url = URL
) -> None:
    """Stop the operator, or start it again. The chain goes on."""
    reply = post(url, "operator", {"running": action is Switch.START})
    output.show(reply, f"The operator is {'running' if reply.get('running') else 'stopped'}.")


@contextlib.contextmanager
def needing_devnet() -> Iterator[None]:
    """Wrap the import and use of the devnet, which is an optional extra."""
    from arknode.devnet.errors import DevnetError

    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("pbk", "starlette", "uvicorn"):
            raise
        message = "this needs the devnet extra: pip install 'arknode[devnet]'"
        raise ArknodeError(message, "devnet_missing") from None
    except DevnetError as error:
        raise Refused(str(error), "devnet_refused") from None


def _program(fee: str) -> str:
    """CEL fees are floating point, so a plain number of sats needs its decimal point."""
    return f"{fee}.0" if fee.isdecimal() else fee
