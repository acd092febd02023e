"""What fastmap raises and warns about its input."""

import reprlib
import sys
import warnings
from collections.abc import Collection, Hashable
from types import FrameType


class InputError(ValueError):
    """Input that has no right answer. The message names the place and the cause."""


class InputWarning(UserWarning):
    """Valid input that looks like a slip. The result still follows the protocol."""


def warn(message: str) -> None:
    """Issue an InputWarning that points at the line that called fastmap."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "fastmap":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, InputWarning, stacklevel=level)


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80
_SHORT.maxlist = _SHORT.maxtuple = 8


def shown(value: object) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    try:
        return _SHORT.repr(value.tolist() if hasattr(value, "tolist") else value)
    except ValueError:  # Python refuses to print an integer of thousands of digits.
        return "a very long number"


def printable(text: str) -> str:
    """A user's text for a terminal, where control characters would act as commands."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def check_option(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among an option's choices."""
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} is {shown(value)}; use one of {', '.join(map(str, choices))}")
