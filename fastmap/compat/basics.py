"""Small tools that all the look-alikes share."""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from fastmap.errors import InputError, shown

Record = dict[str, Any]
Method = TypeVar("Method", bound=Callable[..., Any])

STATE_VERSION = 1

_MANY_CONTAINERS = 50_000
_ATOMS = frozenset((int, float, str, bool, type(None)))
_HOOKS: set[Any] = set()


def hook(method: Method) -> Method:
    """Mark a method that the quick path skips, unless a client has put another in its place."""
    _HOOKS.add(method)
    return method


def overrides(instance: Any, *names: str) -> bool:
    """Whether a subclass, the instance or a monkey patch has replaced any of these hooks."""
    for name in names:
        method = getattr(instance, name)
        if getattr(method, "__func__", None) not in _HOOKS:
            return True
        if method.__name__ != name or method.__self__ is not instance:  # One hook for another.
            return True
    return False


class _Lazy(cached_property[Any]):
    """Without the lock of Python 3.10 and 3.11, which a forked child may inherit taken."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


# An attribute that is built when first read, and is an ordinary one once read or assigned.
if TYPE_CHECKING:
    lazy = cached_property
else:
    lazy = _Lazy


def hides(instance: Any, *names: str) -> bool:
    """Whether the class has a default or a property in place of any of these lazy attributes."""
    return not all(isinstance(getattr(type(instance), name), _Lazy) for name in names)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Making millions of containers that all survive sets off collections that find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_CONTAINERS and not gc.get_freeze_count():
            gc.freeze()  # These two move everything to the oldest generation, without a walk.
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def copied(records: Any) -> list[Record]:
    """A deep copy of images or classes, which hold mostly numbers, strings and lists of those."""

    def twin(value: Any) -> Any:
        is_flat = type(value) is list and _ATOMS.issuperset(map(type, value))
        return value.copy() if is_flat else copy.deepcopy(value)

    return [
        {key: value if type(value) in _ATOMS else twin(value) for key, value in record.items()}
        for record in records
    ]


class Versioned:
    """Pickled state that says which layout it has."""

    def __getstate__(self) -> Record:
        return {**vars(self), "_state_version": STATE_VERSION}

    def __setstate__(self, state: Record) -> None:
        # A subclass's own __getstate__ gives no version.
        if (version := state.pop("_state_version", STATE_VERSION)) != STATE_VERSION:
            raise InputError(
                f"this {type(self).__name__} was pickled with state version {shown(version)}, but "
                f"this fastmap reads version {STATE_VERSION}; use one fastmap on both sides"
            )
        vars(self).update(state)


class Talkative:
    verbose = True  # Whether progress and the summary are printed.

    def _fm_say(self, line: str) -> None:
        if self.verbose:
            print(line)
