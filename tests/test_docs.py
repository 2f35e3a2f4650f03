"""The manual's code runs, its command lines parse, and its links lead somewhere.

A page's Python blocks run in order, against a devnet, with the names of `Stage` given. A block
that opens with "```python fragment" is only compiled.
"""

import ast
import contextlib
import re
import shlex
from functools import cached_property
from pathlib import Path

import pytest
import typer

from arknode import Node
from arknode.cli import invocation, program
from arknode.devnet.server import serve_in_background
from arknode.protocol.address import ArkAddress, onchain_script
from arknode.protocol.keys import generate_mnemonic
from arknode.protocol.network import Network
from arknode.protocol.tx import TxOut
from tests.books import outside_address

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
DEFAULT_URL = "http://127.0.0.1:7070"


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, info):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == info]


def prose(page):
    return BLOCK.sub("", page.read_text())


@pytest.fixture(scope="module")
def server():
    with serve_in_background() as running:
        yield running


class Stage:
    """What a page may use without making it. Each is made only for a page that does."""

    onchain_address = client_onchain_address = outside_address()
    words = generate_mnemonic(bytes(range(16)))
    saved_cursor = 0

    def __init__(self, server, stack):
        self._server, self._stack = server, stack
        self.url, self.esplora = server.url, server.esplora_url

    @cached_property
    def node(self):
        node = self._wallet("staged-node")
        coins = [TxOut(100_000, ArkAddress.decode(node.address()).script)] * 2
        self._server.call(lambda devnet: devnet.operator.grant(coins))
        self._fund(node.address(onchain=True))
        node.sync()
        return node

    @cached_property
    def shop(self):
        return self._wallet("staged-shop")

    client = property(lambda self: self.node)
    note = property(lambda self: self._server.call(lambda devnet: devnet.operator.note(21_000)))
    hub = property(lambda self: self.shop)
    address = property(lambda self: self.shop.address())
    deposit = property(lambda self: self._fund(self.node.address(boarding=True)))

    def ship(self, label, amount, cursor):
        assert label and amount > 0 and cursor > self.saved_cursor

    def _wallet(self, name):
        return self._stack.enter_context(Node.create(name, operator=self.url, esplora=self.esplora))

    def _fund(self, address):
        script = onchain_script(address, Network.REGTEST)
        return self._server.call(lambda devnet: devnet.chain.fund(script, 100_000))


def given_names(tree):
    """Those that it reads before it sets them."""
    first = {}
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for name in sorted(names, key=lambda name: (name.lineno, name.col_offset)):
        first.setdefault(name.id, name.ctx)
    return [name for name, use in first.items() if isinstance(use, ast.Load)]


@each_page([page for page in PAGES if "```python" in page.read_text()])
def test_its_python_runs(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in blocks(page, "python fragment"):
        ast.parse(code)
    with contextlib.ExitStack() as stack:
        stage, names = Stage(server, stack), {"__name__": "__main__", "Node": Node}
        for number, code in enumerate(blocks(page, "python"), 1):
            tree = ast.parse(code.replace(DEFAULT_URL, server.url))
            for name in given_names(tree):
                if name not in names and (name in dir(stage)):
                    names[name] = getattr(stage, name)
            exec(compile(tree, f"{page.name}, block {number}", "exec"), names)


def test_fragments_are_few():
    fragments, whole = (
        sum(len(blocks(page, info)) for page in PAGES) for info in ("python fragment", "python")
    )
    assert fragments * 3 <= whole


def command_lines(page):
    """Each with whether it must be complete: in running text, a command may just be named."""
    for kind, code in BLOCK.findall(page.read_text()):
        for line in [] if kind.startswith("python") else code.replace("\\\n", " ").splitlines():
            yield from ((inner, True) for inner in re.findall(r"\$\(arknode ([^)]*)\)", line))
            if found := re.match(r"(?:\$ |ExecStart=\S*/|\S*/bin/)?arknode ([^\d].*)", line):
                yield re.sub(r"\$\([^)]*\)", "X", found[1]), True
    for inline in re.findall(r"`arknode\s+([^`]+)`", prose(page)):
        yield inline, False


def arguments(line):
    line = re.sub(
        r"\[([^\]]*)\]", lambda option: option[1].replace("\\|", "").replace("|", ""), line
    )
    words = shlex.split(re.split(r" [|>&<]", line)[0], comments=True)
    return ["1" if re.fullmatch(r"[A-Z_]+", word) else word for word in words if word != "..."]


@pytest.fixture(scope="module")
def parser():
    """The real one, with commands that do nothing."""

    def disarm(command):
        command.callback = None
        for child in getattr(command, "commands", {}).values():
            disarm(child)

    root = program.build()
    disarm(root)
    root.params = [param for param in root.params if "completion" not in param.name]
    return root


def complaint(parser, line, whole=True):
    if re.search(r"\bCOMMAND\b|--(install|show)-completion", line):
        return None
    try:
        invocation.begin([])
        parser.main(arguments(line), "arknode", standalone_mode=False)
    except typer.TyperException as error:
        message = error.format_message()
        return None if not whole and re.match("Missing|Option .* requires", message) else message
    return None


@each_page()
def test_its_command_lines_parse(page, parser):
    found = {line: complaint(parser, line, whole) for line, whole in command_lines(page)}
    assert {line: why for line, why in found.items() if why} == {}


def test_a_wrong_command_line_would_be_caught(parser):
    assert len([line for page in PAGES for line in command_lines(page)]) > 30
    assert all(complaint(parser, line) for line in ("sned", "send X 1 --fast", "backup"))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page()
def test_its_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
