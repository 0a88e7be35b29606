"""Columns of results as Arrow arrays, and through those as any library's frame."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfit.batch import Column
from streamfit.errors import MissingPackageError
from streamfit.texts import Texts

if TYPE_CHECKING:
    import pandas
    import polars


class Spelled(NamedTuple):
    """Values that were read as text from a column of this Arrow type."""

    texts: Texts
    type: Any


Columns = Mapping[str, Column | Texts | Spelled | NDArray[Any]]


class Framed:
    """A result that is a table. What is undefined is null."""

    __slots__ = ()

    def _columns(self) -> Columns:
        raise NotImplementedError

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return arrow_table(self._columns()).__arrow_c_stream__(requested_schema)

    def to_polars(self) -> "polars.DataFrame":
        need("polars")
        import polars

        return polars.DataFrame(arrow_table(self._columns()))

    def to_pandas(self) -> "pandas.DataFrame":
        need("pandas")
        return arrow_table(self._columns()).to_pandas()


def need(package: str) -> None:
    if not find_spec(package):
        raise MissingPackageError(f"this needs {package}: run `pip install {package}`")


def arrow_table(columns: Columns) -> Any:
    import pyarrow as pa

    return pa.Table.from_arrays([arrow_array(column) for column in columns.values()], list(columns))


def arrow_array(column: Column | Texts | Spelled | NDArray[Any]) -> Any:
    """A copy, since a decoder reuses its memory. Made from buffers, as `pa.array` would import pandas."""
    import pyarrow as pa

    if isinstance(column, Spelled):
        return _as_typed(*column)
    if isinstance(column, Texts):
        return _strings(column, None)
    values = column.values if isinstance(column, Column) else column
    present = values == values
    kind = pa.from_numpy_dtype(values.dtype)
    if isinstance(column, Column) and column.is_time:
        kind = pa.timestamp("ns", "UTC")
        values, present = ticks_of(column)
    return pa.Array.from_buffers(kind, len(values), [_validity(present), pa.py_buffer(np.array(values))])


def ticks_of(column: Column) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Times as whole nanoseconds, and which of them there are and 64 bits can hold. The others are 0."""
    present = np.abs(column.values) < 2.0**63
    ticks = np.zeros(len(present), np.int64)
    for piece in [column.values] if column.low is None else [column.values, column.low]:
        ticks += np.rint(piece if present.all() else np.where(present, piece, 0)).astype(np.int64)
    return ticks, present


def _strings(texts: Texts, validity: Any) -> Any:
    import pyarrow as pa

    first, last = texts.offsets[[0, -1]]
    buffers = [np.asarray(texts.offsets - first, np.int64), texts.data[first:last].copy()]
    return pa.Array.from_buffers(pa.large_string(), texts.size, [validity, *map(pa.py_buffer, buffers)])


def _as_typed(texts: Texts, kind: Any) -> Any:
    import pyarrow as pa

    if kind is not None and not (
        "string" in str(kind) or "binary" in str(kind) or hasattr(kind, "storage_type")
    ):
        with suppress(pa.ArrowException):  # a type that Arrow cannot read back stays text
            strings = _strings(texts, _validity(np.diff(texts.offsets) > 0))
            return (strings.cast(pa.int64()) if str(kind).startswith("duration") else strings).cast(kind)
    return _strings(texts, None)


def _validity(present: NDArray[np.bool_]) -> Any:
    import pyarrow as pa

    return None if present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
