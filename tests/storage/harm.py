"""Ways to damage a store's file, and the judge of what it then answers."""

import contextlib
import mmap

from arknode.messages.errors import StoreError
from arknode.storage.store import DATA_FILE

PAGE = mmap.PAGESIZE
HEAD = 152
"""The bytes that LMDB uses of each of the first two pages."""
REPORTED = "store_damaged"


def flipped(data, *bits):
    changed = bytearray(data)
    for bit in bits:
        changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def zeroed(data, page):
    return data[: page * PAGE] + bytes(PAGE) + data[(page + 1) * PAGE :]


def replaced(store_path, old, new):
    """In every copy, as freed pages hold old ones. It is written in place, under any open map."""
    with (store_path / DATA_FILE).open("r+b") as file:
        data = file.read()
        assert old in data and len(old) == len(new)
        file.seek(0)
        file.write(data.replace(old, new))


def put_in_place(store_path, data):
    (store_path / DATA_FILE).write_bytes(data)
    (store_path / "damaged").unlink(missing_ok=True)


def answer(ask, *arguments):
    try:
        return ask(*arguments)
    except StoreError as error:
        assert error.code == REPORTED, error
        return REPORTED


@contextlib.contextmanager
def opened(open, path):
    """None if it is refused as damaged."""
    handle = answer(open, path)
    if handle is REPORTED:
        yield None
    else:
        with contextlib.closing(handle):
            yield handle
