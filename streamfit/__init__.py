"""Exact streaming least squares. Each name is imported on first use, so that starting is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamfit.errors import DataError, StateError, StreamfitError, UsageError

__version__ = "0.1.0"
__all__ = [
    "Accumulator",
    "ConvergenceError",
    "DataError",
    "Decay",
    "Fit",
    "FitTable",
    "Groups",
    "StateError",
    "StreamfitError",
    "UsageError",
    "Window",
    "curve",
    "dumps",
    "fit",
    "load",
    "loads",
    "plot",
    "rolling",
    "save",
    "watch",
]

_HOMES: dict[str, str] = {
    "Accumulator": "models.accumulator",
    "ConvergenceError": "inference.nonlinear.marquardt",
    "Decay": "models.forgetting",
    "Fit": "inference.fit",
    "FitTable": "inference.fit_table",
    "Groups": "models.groups",
    "Window": "models.forgetting",
    "curve": "commands.curve",
    "dumps": "models.state",
    "fit": "commands.fit",
    "load": "storage",
    "loads": "models.state",
    "plot": "commands.plot",
    "rolling": "commands.rolling",
    "save": "storage",
    "watch": "live.watch",
}

if TYPE_CHECKING:
    from streamfit import river as river
    from streamfit import sklearn as sklearn
    from streamfit.commands.curve import curve
    from streamfit.commands.fit import fit
    from streamfit.commands.plot import plot
    from streamfit.commands.rolling import rolling
    from streamfit.inference.fit import Fit
    from streamfit.inference.fit_table import FitTable
    from streamfit.inference.nonlinear.marquardt import ConvergenceError
    from streamfit.live.watch import watch
    from streamfit.models.accumulator import Accumulator
    from streamfit.models.forgetting import Decay, Window
    from streamfit.models.groups import Groups
    from streamfit.models.state import dumps, loads
    from streamfit.storage import load, save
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
