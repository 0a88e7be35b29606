"""What becomes of fits: their order, and the files that are made of them."""

import os
from dataclasses import dataclass
from typing import Any, TypedDict

from streamfit.errors import UsageError
from streamfit.options.base import Options, Path, as_given, option, require, whole


@dataclass(frozen=True)
class Writing(Options):
    heading = "Output"

    output: str | None = option(
        None, os.fspath, "Write the fits as a table, .csv or .parquet.", "FILE", flags=("-o", "--output")
    )
    sort: str | None = option(None, str, "Order groups by this column; --sort=-rate descends.", "COLUMN")
    top: int | None = option(None, whole, "Keep only the first so many groups.", "N")
    plot: Any = option(None, as_given, "Draw the data and the fit, as .png, .svg or .pdf.", "PICTURE")
    save: str | None = option(None, os.fspath, "Save the sums, for show, merge and predict.", "STATE")
    update: str | None = option(None, os.fspath, "Add the rows that this state has not yet counted.", "STATE")
    force: bool = option(False, bool, "Let an output replace a file of another kind.")

    def __post_init__(self) -> None:
        require(self.top is None or self.top > 0, "top must be at least 1")
        check_suffix(self.output)


class WritingKeywords(TypedDict, total=False):
    output: Path | None
    sort: str | None
    top: int | None
    plot: Any
    save: Path | None
    update: Path | None
    force: bool


def check_suffix(path: str | os.PathLike[str] | None) -> str:
    suffix = os.path.splitext(path or "")[1].lower()
    if suffix in (".xlsx", ".xls", ".json", ".jsonl", ".gz", ".zip", ".arrow", ".feather", ".npy", ".tsv"):
        raise UsageError(f"cannot write {suffix}: name a .csv or .parquet file")
    return suffix
