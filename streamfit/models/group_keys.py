"""A program's keys for groups, and how they match the keys of a file, which are text."""

import re
from typing import Any

import numpy as np

from streamfit.errors import KindError

_WHOLE = re.compile(r"^(-?\d+)\.0+$")


def spelled(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(spelled, key)) if len(key) != 1 else spelled(key[0])
    if isinstance(key, str):
        return key
    return "" if key is None or str(key) in ("nan", "<NA>") else _WHOLE.sub(r"\1", str(key))


def loosely(key: Any) -> Any:
    """The one form that all spellings of a key share: 7, "7" and "7.0"; True and "true"."""
    if isinstance(key := spelled(key), tuple):
        return tuple(map(loosely, key))
    return key.lower() if key.lower() in ("true", "false") else _WHOLE.sub(r"\1", key)


def listed(keys: Any) -> list[Any]:
    """Several columns give tuples."""
    if hasattr(keys, "iloc") and keys.ndim == 2:
        return list(keys.itertuples(index=False, name=None))
    if hasattr(keys, "columns"):
        return list(
            zip(*(listed(keys[name]) for name in getattr(keys, "column_names", keys.columns)), strict=True)
        )
    if isinstance(keys, np.ndarray) and keys.ndim == 1 and keys.dtype in ("M8[ns]", "m8[ns]"):
        return list(keys)  # `tolist` would make bare numbers of nanoseconds
    if getattr(keys, "ndim", 1) == 2:
        return list(map(tuple, keys.tolist()))
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(keys, method):
            return list(getattr(keys, method)())
    return list(keys)


def unhashable(key: Any) -> KindError:
    return KindError(f"a key must be hashable, such as text, a number or a tuple, not {type(key).__name__}")
