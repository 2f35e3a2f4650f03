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
_NOTHING_FOUND = "If you expected coins, check the operator and BIP39 passphrase, or raise --gap."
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
    if (gap or delays) and not searches:
        raise invocation.usage("--gap and --delay need --restore or --watch")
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
    mirror: Annotated[
        Path | None, _option("DIR", "Make the wallet from this mirror instead.")
    ] = None,
    spare_addresses: Annotated[
        int | None, _option("N", "Addresses that a wallet from a mirror passes over.")
    ] = None,
) -> None:
    """Search again for this wallet's coins, or make a wallet from its mirror."""
    if mirror and (gap or delays):
        raise invocation.usage("--gap and --delay do not go with --mirror")
    if mirror:
        restore_from(mirror, spare_addresses)
        return
    if spare_addresses is not None:
        raise invocation.usage("--spare-addresses needs --mirror")
    with session.node() as node:
        _restore(node, gap, delays, {"network": node.network})


@app.command(rich_help_panel=WALLET)
def mnemonic() -> None:
    """Show the words that restore this wallet."""
    from arknode.home import setup

    seed = setup.read_seed(invocation.directory(), secret.passphrase())
    if seed.bip39_passphrase:
        output.warn("these words restore the wallet only together with its BIP39 passphrase")
    data = {"mnemonic": seed.mnemonic, "has_bip39_passphrase": bool(seed.bip39_passphrase)}
    output.show(data, seed.mnemonic)


@app.command(rich_help_panel=WALLET)
def descriptor() -> None:
    """Show the public keys, which `init --watch` takes."""
    from arknode.home import setup

    text = setup.descriptor_of(invocation.directory(), secret.passphrase())
    output.show({"descriptor": text}, text)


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
) -> None:
    try:
        with output.progress("Searching for coins") as update:
            scan = node.restore(
                gap,
                delays=delays or (),
                progress=lambda s: update(f"Searching: {s.checked} keys checked, {s.used} used"),
            )
    except (OperationFailed, Unreachable) as error:
        advice = "the wallet is kept, and `arknode restore` finishes the search"
        raise ArknodeError(f"{error.message}; {advice}", error.code) from None
    balance = node.balance()
    output.show(
        {**data, "balance": balance.as_json(), "scan": scan.as_json()},
        f"{verb} the {node.network} wallet in {node.directory}: {output.sats(balance.total)}.",
        [] if scan.used or balance.total else [_NOTHING_FOUND],
    )


def _read_words() -> str:
    if secret.can_prompt():
        return secret.ask("Words (not shown)")
    words = "" if sys.stdin and sys.stdin.isatty() else files.read_stdin(_MAX_WORDS_BYTES)
    if not words.strip():
        raise InvalidInput("--restore reads the words from stdin, and got none", "invalid_mnemonic")
    return words
