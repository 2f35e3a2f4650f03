"""No vector file goes unnoticed."""

from pathlib import Path

from tests.conformance.vectors import folder

NOT_APPLICABLE = {
    "README.md": "describes the files",
    "delegation/README.md": "describes the files",
    "delegation/arkd/LICENSE": "the terms of the files beside it",
    "swaps/README.md": "describes the files",
    "openapi/indexer.openapi.json": "a schema of the HTTP API, which this layer does not speak",
    "openapi/service.openapi.json": "a schema of the HTTP API, which this layer does not speak",
    "openapi/types.openapi.json": "a schema of the HTTP API, which this layer does not speak",
}


def test_every_file_is_used_or_has_a_reason_not_to_be():
    here = Path(__file__)
    tests = "".join(
        path.read_text("utf-8") for path in here.parent.glob("test_*.py") if path != here
    )
    files = {
        path.relative_to(folder()).as_posix() for path in folder().rglob("*") if path.is_file()
    }
    unused = {name for name in files if f'"{name}"' not in tests}
    assert unused <= {*NOT_APPLICABLE}
