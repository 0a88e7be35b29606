"""What `rolling` gives for each row."""

from dataclasses import dataclass

from streamfit.options.base import Options, option, require, texts, whole


@dataclass(frozen=True)
class Tracing(Options):
    heading = "Output"

    min_rows: int = option(0, whole, "Give no fit of fewer rows.", "N")
    stats: bool = option(False, bool, "Add R², standard errors and the one-step-ahead residual.")
    keep: tuple[str, ...] = option((), texts, "Copy this column to the output. Repeat for several.", "COLUMN")

    def __post_init__(self) -> None:
        require(self.min_rows >= 0, f"min_rows cannot be {self.min_rows}")
