# cython: infer_types=True
"""Sends each row of a batch to the model of its group, in one compiled loop."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint
from cython.cimports.cpython.sequence import PySequence_Fast_ITEMS
from cython.cimports.streamfit._kernel.arithmetic.held_rows import REFUSED, Rows
from cython.cimports.streamfit._kernel.models.model import Model


def number_keys(keys: list[Any], codes: dict[Any, Any]) -> Any:
    """The code of each key. New keys are added to `codes`."""
    numbers = np.empty(len(keys), np.int32)
    view: cython.int[::1] = numbers
    index: Py_ssize_t
    for index, key in enumerate(keys[: view.shape[0]]):
        code = codes.get(key)
        view[index] = codes.setdefault(key, len(codes)) if code is None else code
    return numbers


def fill_slots(
    slots: list[Any],
    codes: cython.const[cython.int][::1],
    keys: Any,
    members: dict[Any, Any],
    prototype: Model,
) -> None:
    """Makes `slots[code]` the member for `keys[code]`, a new one if need be, for each code in use."""
    slots.extend([None] * (len(keys) - len(slots)))
    for index in range(codes.shape[0]):
        code: Py_ssize_t = codes[index]
        if not 0 <= code < len(slots):
            raise IndexError("a group's code has no key")
        if slots[code] is None:
            key = keys[code]
            model = members.get(key)
            if model is None:
                model = members[key] = prototype.spawn()
            slots[code] = model


def route(rows: Rows, codes: cython.const[cython.int][::1], slots: list[Any], exclusive: bint) -> int:
    """Tells how many rows were refused. `exclusive` promises that no other thread uses the models."""
    if codes.shape[0] != rows.size:
        raise IndexError("there must be one group for each row")
    models: cython.pointer[cython.p_void] = cython.cast(
        cython.pointer[cython.p_void], PySequence_Fast_ITEMS(slots)
    )
    if not exclusive:
        return _route(rows, cython.address(codes[0]), models)
    with cython.nogil:
        refused: Py_ssize_t = _route(rows, cython.address(codes[0]), models)
    return refused


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def _route(rows: Rows, codes: cython.p_const_int, models: cython.pointer[cython.p_void]) -> Py_ssize_t:
    refused: Py_ssize_t = 0
    for index in range(rows.size):
        refused += cython.cast(Model, models[codes[index]]).take(rows, index) == REFUSED
        if cython.cast(Model, models[codes[index]]).failed:
            with cython.gil:
                cython.cast(Model, models[codes[index]]).raise_if_failed()
    return refused
