"""What `fit` accumulates, beyond a line through x and y."""

from dataclasses import dataclass
from typing import TypedDict

from streamfit.options.base import ColumnName, Options, option, whole


@dataclass(frozen=True)
class Modelling(Options):
    degree: int = option(1, whole, "Fit a polynomial in x.", "D")
    x_error: str | None = option(None, str, "For --method york: the standard deviation of each x.", "COLUMN")
    y_error: str | None = option(None, str, "For --method york: the standard deviation of each y.", "COLUMN")


class ModellingKeywords(TypedDict, total=False):
    degree: int
    x_error: ColumnName | None
    y_error: ColumnName | None
