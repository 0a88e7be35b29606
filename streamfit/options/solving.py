"""How sums are solved. Saved state keeps these, and any can be changed when it is read."""

import math
from dataclasses import dataclass
from typing import TypedDict

from streamfit.limits import MAX_MAGNITUDE
from streamfit.options.base import Options, option, require, whole
from streamfit.time import SECONDS_PER

FROM_ROWS = ("hc1", "hc3", "hac")
"""The errors that sums cannot give: they take a second pass over the rows."""
ERRORS = ("auto", "classical", "serial", *FROM_ROWS)
MAX_LAGS = 100_000
_SE_HELP = "How errors are estimated. auto widens them if residuals depend on time.  [default: auto]"
CLUSTER_HELP = "Errors that allow any dependence within each level of this column."
_LAGS_HELP = "For --se hac: how many rows apart errors may depend.  [default: 4(n/100)^(2/9)]"


@dataclass(frozen=True)
class Solving(Options):
    heading = "Model"

    per: str | None = option(
        None, str, "Also give the slope as a rate per this much time.", choices=SECONDS_PER
    )
    level: float = option(
        0.95, float, "The confidence level of intervals.  [default: 0.95]", "P", group="Errors"
    )
    intercept: bool = option(True, bool, "Fit through the origin.", flags=("--no-intercept",))
    ridge: float = option(0.0, float, "Shrink all terms but the intercept.", "PENALTY")
    method: str = option(
        "ols",
        str,
        "Least squares; robust against junk rows; deming or york where x has errors too.  [default: ols]",
        choices=("ols", "robust", "deming", "york"),
        group="Method",
    )
    error_ratio: float | None = option(
        None,
        float,
        "For --method deming: var(y error) / var(x error).  [default: 1]",
        "RATIO",
        group="Method",
    )
    se: str = option("auto", str, _SE_HELP, choices=ERRORS, group="Errors")
    lags: int | None = option(None, whole, _LAGS_HELP, "L", group="Errors")

    def __post_init__(self) -> None:
        ratio = self.error_ratio
        require(
            0 <= self.ridge <= MAX_MAGNITUDE, f"ridge must be zero or a positive number, not {self.ridge}"
        )
        require(0 < self.level < 1, f"level must be between 0 and 1, such as 0.95, not {self.level}")
        require(
            ratio is None or 0 < ratio < math.inf, f"the error ratio must be a positive number, not {ratio}"
        )
        require(0 <= (self.lags or 0) <= MAX_LAGS, f"lags must be from 0 to {MAX_LAGS:,}, not {self.lags}")

    def refuse_unused(self) -> None:
        """For a command. A saved model may keep the ratio while it is read by another method."""
        require(
            self.error_ratio is None or self.method == "deming", "--error-ratio belongs to --method deming"
        )
        require(self.lags is None or self.se == "hac", "--lags belongs to --se hac")


class SolvingKeywords(TypedDict, total=False):
    per: str | None
    level: float | None
    intercept: bool | None
    ridge: float | None
    method: str | None
    error_ratio: float | None
    se: str | None
    lags: int | None


@dataclass(frozen=True)
class Curving(Options):
    heading = "Model"

    per: str | None = option(
        None,
        str,
        "The unit in which a time counts from the first reading.  [default: second]",
        choices=SECONDS_PER,
    )
    level: float | None = option(
        None, float, "The confidence level of intervals.  [default: 0.95]", "P", group="Errors"
    )
    max_passes: int | None = option(None, whole, "Give up after this many.  [default: 1000]", "N")
    se: str = option("auto", str, _SE_HELP, choices=ERRORS, group="Errors")
    lags: int | None = option(None, whole, _LAGS_HELP, "L", group="Errors")
    cluster: str | None = option(None, str, CLUSTER_HELP, "COLUMN", group="Errors")

    def __post_init__(self) -> None:
        Solving(se=self.se, lags=self.lags).refuse_unused()
        require(self.cluster is None or self.se == "auto", f"--cluster does not go with --se {self.se}")
        require(self.max_passes is None or self.max_passes > 0, "max_passes must be at least 1")


PLAIN = Solving()
