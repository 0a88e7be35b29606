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
    "ConvergenceError": "inference.marquardt",
    "Decay": "models.forgetting",
    "Fit": "inference.fit",
    "Groups": "models.groups",
    "Window": "models.forgetting",
    "curve": "pipeline.curve",
    "dumps": "models.state",
    "fit": "pipeline.fitting",
    "load": "storage",
    "loads": "models.state",
    "plot": "pipeline.pictures",
    "rolling": "models.rolling",
    "save": "storage",
    "watch": "pipeline.live.watch",
}

if TYPE_CHECKING:
    from streamfit import river as river
    from streamfit import sklearn as sklearn
    from streamfit.inference.fit import Fit
    from streamfit.inference.marquardt import ConvergenceError
    from streamfit.models.accumulator import Accumulator
    from streamfit.models.forgetting import Decay, Window
    from streamfit.models.groups import Groups
    from streamfit.models.rolling import rolling
    from streamfit.models.state import dumps, loads
    from streamfit.pipeline.curve import curve
    from streamfit.pipeline.fitting import fit
    from streamfit.pipeline.live.watch import watch
    from streamfit.pipeline.pictures import plot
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
