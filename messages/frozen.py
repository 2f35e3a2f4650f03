"""Making and copying frozen dataclasses quickly.

A frozen class sets each field through a call of `object.__setattr__`, which for a record of thirty
fields is most of a turn's cost. Here an instance is filled in as a subclass that is not frozen and
adds nothing, and takes its own class before anybody sees it.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["is_ours", "is_sealed", "replace", "speed_up"]

_Copy = Callable[[Any, dict[str, Any]], Any]
_copiers: dict[type, _Copy] = {}
_THAWED = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
_SOURCE = """
def __init__(self, {parameters}):
    if _type(self) is not _frozen:
        return _plain(self, {parameters})
    {made}
    _set_class(self, _thawed)
    {assigned}
    self.__class__ = _frozen
    {checked}

def copy(old, changes):
    self = _new(_thawed)
    {copied}
    for name in changes:
        setattr(self, name, changes[name])
    self.__class__ = _frozen
    {checked}
    return self
"""


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("arknode.")


def is_sealed(cls: Any) -> bool:
    """Whether an instance holds what it was made from and nothing else, for good."""
    options = vars(cls).get("__dataclass_params__")
    if not (options and options.frozen and options.init) or cls.__dictoffset__:
        return False
    has_hook = hasattr(cls, "__post_init__") and not is_ours(cls)  # Ours only check.
    return not has_hook and all(field.init for field in dataclasses.fields(cls))


def speed_up(cls: Any) -> _Copy:
    """Called on a class's first use, so that start-up pays only for those that it meets."""
    if cls not in _copiers:
        _copiers.setdefault(cls, _compile(cls) if _is_plain(cls) else _copy_slowly)
    return _copiers[cls]


if TYPE_CHECKING:
    from dataclasses import replace  # Type checkers know its keywords only under this name.
else:

    def replace(value, /, **changes):
        """`dataclasses.replace`."""
        return (_copiers.get(type(value)) or speed_up(type(value)))(value, changes)


def _copy_slowly(value: Any, changes: dict[str, Any]) -> Any:
    return dataclasses.replace(value, **changes)


def _is_plain(cls: Any) -> bool:
    """Ours, with a generated `__init__` that only takes each field in turn."""
    if not (is_ours(cls) and is_sealed(cls)):
        return False
    code, fields = cls.__init__.__code__, dataclasses.fields(cls)
    return (
        len(fields) > 1
        and code.co_filename == "<string>"
        and code.co_varnames[1 : code.co_argcount] == tuple(field.name for field in fields)
    )


def _compile(cls: Any) -> _Copy:
    names, plain = [field.name for field in dataclasses.fields(cls)], cls.__init__
    defaults = plain.__defaults__ or ()
    scope: dict[str, Any] = {
        "_frozen": cls,
        "_thawed": type(cls.__name__, (cls,), _THAWED),
        "_plain": plain,
        "_type": type,
        "_new": object.__new__,
        "_set_class": vars(object)["__class__"].__set__,
    }
    made = []
    for field, unset in zip(dataclasses.fields(cls)[::-1], defaults[::-1], strict=False):
        if field.default_factory is not dataclasses.MISSING:
            name = field.name
            scope |= {f"_make_{name}": field.default_factory, f"_no_{name}": unset}
            made.append(f"{name} = _make_{name}() if {name} is _no_{name} else {name}")
    source = _SOURCE.format(
        made="; ".join(made),
        parameters=", ".join(names),
        assigned="; ".join(f"self.{name} = {name}" for name in names),
        copied="; ".join(f"self.{name} = old.{name}" for name in names),
        checked="self.__post_init__()" if hasattr(cls, "__post_init__") else "",
    )
    exec(compile(source, f"<{cls.__name__}>", "exec"), scope)
    scope["__init__"].__defaults__ = defaults
    cls.__init__ = functools.update_wrapper(scope["__init__"], plain)
    copy: _Copy = scope["copy"]
    return copy
