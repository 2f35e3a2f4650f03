"""The commands that make a wallet and look after its keys."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from arknode.cli import files, invocation, operations, output, secret, session
from arknode.cli.mirror import restore_from
from arknode.cli.options import WALLET
from arknode.messages.errors import ArknodeError, InvalidInput, OperationFailed, Unreachable

if TYPE_CHECKING:
    from arknode.node import Node

app = typer.Typer()

Gap = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Stop a restore after this many unused addresses."),
]
Delays = Annotated[
    list[int] | None,
    typer.Option("--delay", metavar="N", help="Also try this former exit or boarding delay."),
]
Delegates = Annotated[
    list[str] | None,
    typer.Option(
        "--delegate", metavar="KEY_OR_URL", help="Also find the coins that name this delegate."
    ),
]
_NO_DELEGATE = "If the wallet delegated, as the official one does, --delegate may find more."
_MAX_WORDS_BYTES = 4096


def _option(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@app.command(rich_help_panel=WALLET)
def init(
    operator: Annotated[str, _option("URL", "The Ark operator.")],
    esplora: Annotated[str, _option("URL", "An Esplora server, to read the chain.")] = "",
    bitcoind: Annotated[str, _option("URL", "Or Bitcoin Core's RPC.")] = "",
    bitcoind_cookie: Annotated[str, _option("FILE", "Its cookie file.")] = "",
    bitcoind_user: Annotated[str, _option("NAME", "Or its RPC user.")] = "",
    bitcoind_password_file: Annotated[
        Path | None, _option("FILE", "Else $ARKNODE_BITCOIND_PASSWORD, else a prompt.")
    ] = None,
    fallback_esplora: Annotated[
        list[str] | None, _option("URL", "An Esplora server to fail over to; repeatable.")
    ] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Read the words from stdin.")] = False,
    watch: Annotated[
        str | None, _option("DESCRIPTOR", "Make a wallet with no secret; see `descriptor`.")
    ] = None,
    signer: Annotated[str, _option("URL", "With --watch: its `signer serve`.")] = "",
    signer_token_file: Annotated[
        Path | None, _option("FILE", "Else $ARKNODE_SIGNER_TOKEN.")
    ] = None,
    signer_ca: Annotated[str, _option("FILE", "The certificate to trust the signer by.")] = "",
    signer_insecure: Annotated[
        bool, typer.Option("--signer-insecure", help="Reach it beyond loopback without TLS.")
    ] = False,
    gap: Gap = None,
    delays: Delays = None,
    delegates: Delegates = None,
    package: Annotated[
        Path | None, _option("FILE", "Restore from this `export`, without the operator.")
    ] = None,
    bip39_passphrase_file: Annotated[
        Path | None, _option("FILE", "The words' own passphrase; else $ARKNODE_BIP39_PASSPHRASE.")
    ] = None,
    mainnet: Annotated[bool, typer.Option("--mainnet", help="Allow real bitcoin.")] = False,
) -> None:
    """Create a wallet, restore one from its words, or watch one."""
    from arknode.home import setup
    from arknode.node import Node
    from arknode.protocol.package import MAX_PACKAGE_BYTES

    if bool(esplora) == bool(bitcoind):
        raise invocation.usage("give one chain source: --esplora URL or --bitcoind URL")
    if not bitcoind and (bitcoind_cookie or bitcoind_user or bitcoind_password_file):
        raise invocation.usage("the --bitcoind-* options need --bitcoind URL")
    if watch is not None and (restore or bip39_passphrase_file):
        raise invocation.usage("--watch takes no words, so no --restore or BIP39 passphrase")
    if signer and watch is None:
        raise invocation.usage("--signer needs --watch")
    if not signer and (signer_token_file or signer_ca or signer_insecure):
        raise invocation.usage("the --signer-* options need --signer URL")
    token = secret.given(signer_token_file, "ARKNODE_SIGNER_TOKEN") if signer else None
    searches = restore or watch is not None
    if (gap or delays or delegates) and not searches:
        raise invocation.usage("--delegate, --gap and --delay need --restore or --watch")
    if package and not searches:
        raise invocation.usage("--package needs --restore or --watch")
    backup = files.read(package, MAX_PACKAGE_BYTES) if package else None
    directory = invocation.directory()
    setup.check_vacant(directory)
    words = _read_words() if restore else None
    password = secret.given(bitcoind_password_file, "ARKNODE_BITCOIND_PASSWORD")
    if bitcoind_user and not password:
        password = secret.ask("bitcoind password", "give --bitcoind-password-file")
    passphrase = bip39_passphrase = None
    if watch is None:
        passphrase = secret.new_passphrase()
        bip39_passphrase = secret.given(bip39_passphrase_file, "ARKNODE_BIP39_PASSPHRASE")
    warnings: list[str] = []
    node = Node.create(
        directory,
        operator=operator,
        esplora=esplora,
        bitcoind=bitcoind,
        bitcoind_cookie=bitcoind_cookie,
        bitcoind_user=bitcoind_user,
        bitcoind_password=password if bitcoind and password else "",
        mnemonic=words,
        bip39_passphrase=bip39_passphrase or "",
        passphrase=passphrase,
        allow_mainnet=mainnet,
        package=backup,
        automatic=False,
        fallback_esplora=fallback_esplora or (),
        on_warning=warnings.append,
        watch=watch,
        signer_url=signer,
        signer_token=token or "",
        signer_ca=signer_ca,
        signer_insecure=signer_insecure,
        delegates=delegates or (),
    )
    for warning in warnings:
        output.warn(warning)
    with node:
        data: dict[str, object] = {
            "network": node.network,
            "directory": str(directory),
            "encrypted": bool(passphrase),
            "warnings": warnings,
            "watch_only": watch is not None,
        }
        if backup is not None:
            operations.report(node.import_vtxos(backup), data)
            return
        if searches:
            _restore(node, gap, delays, data, "Restored" if restore else "Watching")
            return
        words = node.mnemonic(passphrase)
    prefix = shlex.join(
        ["arknode", *(["--dir", str(directory)] if "dir" in invocation.given else [])]
    )
    output.show(
        {**data, "mnemonic": words},
        f"Created a {data['network']} wallet in {directory}.",
        "Write down these words, in order. Whoever has them has the money.",
        ["", f"    {words}", ""],
        [] if passphrase else ["The seed file is not encrypted, as no passphrase was given."],
        f"Next: pay `{prefix} address --boarding` on chain, then run `{prefix} board`.",
    )


@app.command(rich_help_panel=WALLET)
def restore(
    gap: Gap = None,
    delays: Delays = None,
    delegates: Delegates = None,
    mirror: Annotated[
        Path | None, _option("DIR", "Make the wallet from this mirror instead.")
    ] = None,
    spare_addresses: Annotated[
        int | None, _option("N", "Addresses that a wallet from a mirror passes over.")
    ] = None,
) -> None:
    """Search again for this wallet's coins, or make a wallet from its mirror."""
    if mirror and (gap or delays or delegates):
        raise invocation.usage("--delegate, --gap and --delay do not go with --mirror")
    if mirror:
        restore_from(mirror, spare_addresses)
        return
    if spare_addresses is not None:
        raise invocation.usage("--spare-addresses needs --mirror")
    with session.node() as node:
        _restore(node, gap, delays, {"network": node.network}, delegates=delegates)


@app.command(rich_help_panel=WALLET)
def mnemonic() -> None:
    """Show the words that restore this wallet."""
    from arknode.home import setup

    seed = setup.read_seed(invocation.directory(), secret.passphrase())
    if seed.bip39_passphrase:
        output.warn("these words restore the wallet only together with its BIP39 passphrase")
    data = {"mnemonic": seed.mnemonic, "has_bip39_passphrase": bool(seed.bip39_passphrase)}
    output.show({**data, "delegates": _delegates("these words find")}, seed.mnemonic)


@app.command(rich_help_panel=WALLET)
def descriptor() -> None:
    """Show the public keys, which `init --watch` takes."""
    from arknode.home import setup

    text = setup.descriptor_of(invocation.directory(), secret.passphrase())
    output.show({"descriptor": text, "delegates": _delegates("it finds")}, text)


@app.command(rich_help_panel=WALLET)
def trust(key: Annotated[str, typer.Argument(metavar="KEY", help="In hex.")]) -> None:
    """Accept the operator's new signing key, once you have checked it."""
    with session.node() as node:
        node.trust_operator_key(key)
    output.show({"trusted": key}, f"The operator's key {key} is now trusted.")


def _restore(
    node: Node,
    gap: int | None,
    delays: list[int] | None,
    data: dict[str, object],
    verb: str = "Restored",
    delegates: list[str] | None = None,
) -> None:
    try:
        with output.progress("Searching for coins") as update:
            scan = node.restore(
                gap,
                delays=delays or (),
                delegates=delegates or (),
                progress=lambda s: update(f"Searching: {s.checked} keys checked, {s.used} used"),
            )
    except (OperationFailed, Unreachable) as error:
        again = "the same command" if delegates else "`arknode restore`"
        advice = f"the wallet is kept, and {again} finishes the search"
        raise ArknodeError(f"{error.message}; {advice}", error.code) from None
    balance, keys = node.balance(), node.restore_delegates()
    output.show(
        {**data, "balance": balance.as_json(), "scan": scan.as_json(), "delegates": keys},
        f"{verb} the {node.network} wallet in {node.directory}: {output.sats(balance.total)}.",
        (f"Write `--delegate {key}` beside the words." for key in keys if balance.total),
        ["If you expected coins:"] if scan.advice else [] if keys else [_NO_DELEGATE],
        (f"- {line}" for line in scan.advice),
    )


def _delegates(subject: str) -> list[str]:
    from arknode.home import setup

    if keys := setup.delegates_of(invocation.directory()):
        options = " ".join(f"--delegate {key}" for key in keys)
        output.warn(f"{subject} every coin only together with `{options}`")
    return keys


def _read_words() -> str:
    if secret.can_prompt():
        return secret.ask("Words (not shown)")
    words = "" if sys.stdin and sys.stdin.isatty() else files.read_stdin(_MAX_WORDS_BYTES)
    if not words.strip():
        raise InvalidInput("--restore reads the words from stdin, and got none", "invalid_mnemonic")
    return words
