"""Fast, exact mean average precision."""

from fastmap.errors import InputError, InputWarning

__version__ = "0.1.0"

__all__ = ["InputError", "InputWarning"]
