"""Reading LMDB's pages without LMDB, which trusts them, and may abort or lose rows on a bad one.

`lmdb.verify` reads only a whole file that nobody writes. This reads one path of the tree at a
time, beside a writer. The caller holds a transaction, so that no page is reused meanwhile.
"""

from __future__ import annotations

import copy
import struct
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import gt, lt, neg
from typing import NamedTuple

from arknode.storage.checksum import Damaged

Read = Callable[[int, int], bytes]
"""Takes an offset and a size."""
Row = tuple[bytes, bytes]
Node = tuple[bytes, int, int, bytes]
"""A key, the size of its value or a child's page, flags, and the value or its first page."""

END = b"\xff" * 512
"""Above every key."""

_HEADER = struct.Struct("NHHHH")  # Page number, padding, kind, and the bounds of its free space.
_OVERFLOW_HEADER = struct.Struct("NHHI")  # The last is how many pages the value has.
_META = struct.Struct("NHHHH" + "IIPN" + 2 * "IHHNNNNN" + "NN")
_NODE = struct.Struct("IHH")  # The value's size or a child's page, flags, and the key's size.
_NUMBER = struct.Struct("N")
_BRANCH, _LEAF, _OVERFLOW, _META_PAGE = 1, 2, 4, 8
_MAGIC, _VERSION, _INTEGER_KEYS, _NO_SUBDIRECTORY, _BIG_VALUE = 0xBEEFC0DE, 1, 8, 0x4000, 1
_PAGE_SIZES = [1 << power for power in range(12, 16)]
HEADS_SIZE = _PAGE_SIZES[-1] + _META.size
"""Enough bytes for both heads, whatever the size of a page."""
_UNWRITTEN_PAGES = 1 << 24
_KEPT_LEAVES = 512
_BAD_FREE_LIST = "its list of free pages is broken"


class Tree(NamedTuple):
    page_size: int
    flags: int
    depth: int
    branches: int
    leaves: int
    overflows: int
    rows: int
    root: int

    @property
    def pages(self) -> int:
        return self.branches + self.leaves + self.overflows


class Meta(NamedTuple):
    """What one of the first two pages says of a commit."""

    commit: int
    pages: int
    free: Tree
    main: Tree


class Leaf(NamedTuple):
    low: bytes
    high: bytes
    """Its keys lie from `low` to below this."""
    keys: list[bytes]
    nodes: list[Node]


def read_metas(read: Read, file_size: int) -> tuple[Meta, Meta]:
    """The older, then the newer. One read takes both, as a writer may be at work."""
    data = read(0, HEADS_SIZE)
    first = _meta(data, 0, 0)
    size = first.free.page_size
    _need(size in _PAGE_SIZES, "its page size is impossible")
    second = _meta(data, 1, size)
    _need(second.free.page_size == size, "its first two pages disagree")
    older, newer = sorted((first, second))
    _need(newer.pages <= file_size // size + _UNWRITTEN_PAGES, "its length is impossible")
    return older, newer


def _meta(data: bytes, number: int, offset: int) -> Meta:
    _need(len(data) >= offset + _META.size, "it is truncated")
    page, _, kind, _, _, magic, version, _, _, *rest = _META.unpack_from(data, offset)
    meta = Meta(rest[17], rest[16] + 1, Tree(*rest[:8]), Tree(*rest[8:16]))
    found = (page, kind, magic, version, meta.free.flags & ~_NO_SUBDIRECTORY, meta.main.flags)
    wanted = (number, _META_PAGE, _MAGIC, _VERSION, _INTEGER_KEYS, 0)
    _need(found == wanted, f"page {number} is not the head of a store")
    _need(meta.commit % 2 == number or not meta.commit, f"page {number} names a wrong commit")
    return meta


class FreePages:
    """Long lists are searched where they lie, so that a commit is quick to take up."""

    def __init__(self) -> None:
        self.lists: list[Sequence[int]] = []
        self._few: set[int] = set()
        self._long: list[Sequence[int]] = []

    def add(self, descending: Sequence[int]) -> None:
        self.lists.append(descending)
        if len(descending) > 64:
            self._long.append(descending)
        else:
            self._few.update(descending)

    def __len__(self) -> int:
        return sum(map(len, self.lists))

    def __contains__(self, page: int) -> bool:
        return page in self._few or any(
            pages[0] >= page >= pages[-1] and pages[bisect_left(pages, -page, key=neg)] == page
            for pages in self._long
        )


class Snapshot:
    """The pages of one commit. Each method raises `Damaged`, or has checked all that it read."""

    def __init__(self, read: Read, meta: Meta, check_row: Callable[[bytes, bytes], None]) -> None:
        self.meta = meta
        self._read, self._check_row, self._size = read, check_row, meta.free.page_size
        self._branches: dict[tuple[int, bytes, bytes], tuple[list[bytes], list[int]]] = {}
        self._leaves: set[tuple[int, bytes, bytes]] = set()
        self._used: set[int] = set()
        self._free = FreePages()
        self._kept: dict[tuple[int, bytes, bytes], Leaf] = {}
        self._read_free_list()

    def through(self, read: Read) -> Snapshot:
        """The same commit, and all that is known of it, for another reader."""
        twin = copy.copy(self)
        twin._read = read
        return twin

    def leaf(self, key: bytes, below: bool = False) -> Leaf:
        """The one for this key, or for those just below it. Its rows are the caller's to check."""
        place = self._descend(self.meta.main, key, below)
        if (leaf := self._kept.get(place)) is None:
            if len(self._kept) >= _KEPT_LEAVES:
                self._kept.clear()
            leaf = self._kept[place] = self._leaf(self.meta.main, *place)
        return leaf

    def value(self, node: Node) -> bytes:
        _, size, flags, value = node
        return self._big_value(_NUMBER.unpack(value)[0], size) if flags else value

    def check_length(self, file_size: int) -> None:
        """A sound file may end early, if its last pages were taken and freed in one commit."""
        missing = range(file_size // self._size, self.meta.pages)
        _need(file_size % self._size == 0 or not missing, "it is truncated")
        _need(all(page in self._free for page in missing), "it is truncated")

    def check_leaf(self, key: bytes, below: bool = False) -> tuple[bytes, bytes]:
        """Check the leaf for this key, or for those just below it. Gives the range of its keys."""
        place = self._descend(self.meta.main, key, below)
        if place not in self._leaves:
            for row in self._rows(self.meta.main, *place):
                self._check_row(*row)
            self._leaves.add(place)
        return place[1:]

    def check_free_pages(self) -> None:
        """A writer takes them at their word."""
        lists = self._free.lists
        free = set().union(*lists)
        _need(
            all(all(map(gt, pages, pages[1:])) for pages in lists)
            and len(free) == len(self._free)
            and free.isdisjoint(self._used)
            and (not free or 2 <= min(free) <= max(free) < self.meta.pages),
            _BAD_FREE_LIST,
        )

    def check_all(self) -> None:
        key = b""
        while key != END:
            key = self.check_leaf(key)[1]
        self.check_free_pages()
        counted = 2 + len(self._used) + len(self._free)
        _need(counted == self.meta.pages, "some pages are lost, or are used twice")

    def _read_free_list(self) -> None:
        """A freed page holds old rows with good checksums, and only this list tells it apart.

        Each commit files what it freed under its own number. That exposes a head whose number
        has changed, which would make LMDB fall back to the commit before.
        """
        meta, last = self.meta, min(self.meta.commit, 1)
        for key, value in self._free_rows():
            _need(len(key) == _NUMBER.size <= len(value), _BAD_FREE_LIST)
            _need(len(value) % _NUMBER.size == 0, _BAD_FREE_LIST)
            numbers = memoryview(value).cast("P")
            _need(numbers[0] < len(numbers), _BAD_FREE_LIST)
            self._free.add(numbers[1 : numbers[0] + 1])
            last = int.from_bytes(key, "big")
        _need(last == meta.commit, f"the head of commit {last} says {meta.commit}")
        _need(2 + meta.main.pages + meta.free.pages + len(self._free) == meta.pages, _BAD_FREE_LIST)

    def _free_rows(self) -> Iterator[Row]:
        tree, key = self.meta.free, b""
        _need(bool(tree.depth) == (tree.root < self.meta.pages), _BAD_FREE_LIST)
        while tree.depth and key != END:
            page, low, key = self._descend(tree, key)
            yield from self._rows(tree, page, low, key)

    def _descend(self, tree: Tree, key: bytes, below: bool = False) -> tuple[int, bytes, bytes]:
        _need(0 < tree.depth <= 32, "it holds no records")
        place = (tree.root, b"", END)
        for _ in range(tree.depth - 1):
            if place not in self._branches:
                self._branches[place] = self._branch(tree, *place)
            bounds, children = self._branches[place]
            at = (bisect_left if below else bisect_right)(bounds, key, 1, len(children)) - 1
            place = (children[at], bounds[at], bounds[at + 1])
        return place

    def _branch(
        self, tree: Tree, number: int, low: bytes, high: bytes
    ) -> tuple[list[bytes], list[int]]:
        nodes = self._nodes(tree, number, _BRANCH)
        bounds = [low, *(key for key, _, _, _ in nodes[1:]), high]
        _need(all(map(lt, bounds, bounds[1:])), f"the keys of page {number} are out of order")
        return bounds, [child | flags << 32 for _, child, flags, _ in nodes]

    def _rows(self, tree: Tree, number: int, low: bytes, high: bytes) -> Iterator[Row]:
        return ((node[0], self.value(node)) for node in self._leaf(tree, number, low, high).nodes)

    def _leaf(self, tree: Tree, number: int, low: bytes, high: bytes) -> Leaf:
        nodes = self._nodes(tree, number, _LEAF)
        keys = [node[0] for node in nodes]
        in_order = low <= keys[0] and all(map(lt, keys, [*keys[1:], high]))
        _need(in_order, f"the keys of page {number} are out of order")
        return Leaf(low, high, keys, nodes)

    def _nodes(self, tree: Tree, number: int, kind: int) -> list[Node]:
        """They must fill the page to its end, or one has dropped out of its list."""
        page, broken = self._page(number, kind), f"page {number} is broken"
        lower, upper = _HEADER.unpack_from(page)[3:]
        _need(_HEADER.size < lower <= upper <= self._size and lower % 2 == 0, broken)
        is_reversed = tree is self.meta.free and sys.byteorder == "little"
        nodes, ends = [], {}
        for start in memoryview(page)[_HEADER.size : lower].cast("H"):
            if start + _NODE.size > self._size:
                raise Damaged(broken)
            size, flags, key_size = _NODE.unpack_from(page, start)
            middle = end = start + _NODE.size + key_size
            if kind == _LEAF:
                end += _NUMBER.size if flags else size
            if flags > _BIG_VALUE or end > self._size:
                raise Damaged(broken)
            key = page[start + _NODE.size : middle]
            nodes.append((key[::-1] if is_reversed else key, size, flags, page[middle:end]))
            ends[start] = end + end % 2
        _need([*sorted(ends), self._size] == [upper, *sorted(ends.values())], broken)
        _need(len(ends) == len(nodes), broken)
        return nodes

    def _big_value(self, number: int, size: int) -> bytes:
        count = _OVERFLOW_HEADER.unpack_from(self._page(number, _OVERFLOW))[3]
        pages = range(number, number + count)
        fits = _HEADER.size + size <= count * self._size and pages.stop <= self.meta.pages
        _need(fits and pages[-1] not in self._free, f"page {number} is broken")
        self._used.update(pages)
        value = self._read(number * self._size + _HEADER.size, size)
        _need(len(value) == size, "it is truncated")
        return value

    def _page(self, number: int, kind: int) -> bytes:
        in_use = 2 <= number < self.meta.pages and number not in self._free
        _need(in_use, f"it refers to page {number}, which is not in use")
        page = self._read(number * self._size, self._size)
        _need(len(page) == self._size, "it is truncated")
        says, _, its_kind, _, _ = _HEADER.unpack_from(page)
        _need((says, its_kind) == (number, kind), f"page {number} is broken")
        self._used.add(number)
        return page


def _need(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Damaged(otherwise)
