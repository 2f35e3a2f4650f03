"""Each table has one writer: an actor's folder, or one module of verbs that others call."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
WRITES = {"put", "delete", "add"}
NEW_STORES = {"node/home/setup", "node/api/backup", "storage/format1"}
"""These fill, copy or migrate a store before any actor runs on it."""
PART_OF = {
    "storage/migrations": "actors/runtime",
    "storage/runtime": "actors/runtime",
    "storage/store": "actors/runtime",
    "storage/traces": "actors/runtime",
    "storage/scanner": "actors/scanner",
}
"""Storage modules that hold some of one actor's verbs."""


def modules():
    for folder in ("storage", "actors", "node"):
        for path in sorted((ROOT / folder).rglob("*.py")):
            yield path.relative_to(ROOT).with_suffix("").as_posix(), path.read_text("utf-8")


def writer_of(module):
    folder = module.rpartition("/")[0]
    is_flow = folder.startswith("actors/") and folder != "actors/books"
    return folder if is_flow else PART_OF.get(module, module)


def writers(sources):
    """For each table, as `module.NAME`, whoever calls a writing method on it."""
    found = defaultdict(set)
    for module, source in sources:
        tree, origins = ast.parse(source), {}
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("arknode.stor"):
                for name in node.names:
                    path = f"{node.module}.{name.name}".removeprefix("arknode.storage.")
                    origins[name.asname or name.name] = path
        for node in ast.walk(tree):
            match node:
                case ast.Call(ast.Attribute(target, method)) if method in WRITES:
                    first, dot, rest = ast.unparse(target).partition(".")
                    table = origins.get(first, f"{module.rpartition('/')[2]}.{first}") + dot + rest
                    if table.rpartition(".")[2].isupper() and module not in NEW_STORES:
                        found[table].add(writer_of(module))
    return found


def test_each_table_has_one_writer():
    found = writers(modules())
    assert found["coins.UTXOS"] == {"actors/books/utxos"}
    assert found["actions.ACTIONS"] == {"actors/books/ledger"}
    assert {table: sorted(by) for table, by in found.items() if len(by) > 1} == {}


def test_a_second_writer_is_seen_however_it_imports_the_table():
    sources = {
        "actors/a/x": "from arknode.storage.coins import UTXOS\nUTXOS.put(txn, key, row)",
        "actors/b/x": "from arknode.storage import coins as c\nc.UTXOS.delete(txn, key)",
        "storage/coins": "UTXOS.put(txn, key, row)",
    }
    assert writers(sources.items()) == {"coins.UTXOS": {"actors/a", "actors/b", "storage/coins"}}
