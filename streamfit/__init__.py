"""Exact streaming least squares. Each name is imported on first use, so that starting is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamfit.errors import DataError, StateError, StreamfitError, UsageError

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "StateError",
    "StreamfitError",
    "UsageError",
]

_HOMES: dict[str, str] = {}

if TYPE_CHECKING:
    pass
else:

    def __getattr__(name: str) -> object:
        if name in ("river", "sklearn"):
            return import_module(f"streamfit.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'streamfit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"streamfit.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
