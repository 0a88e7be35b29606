"""Where a pass runs. None of this changes its result."""

from dataclasses import dataclass
from typing import Any, TypedDict

from streamfit.options.base import Options, as_given, option, require, whole


@dataclass(frozen=True)
class Running(Options):
    heading = "Running"

    threads: int | None = option(None, whole, "Threads that read.  [default: one a core]", "N")
    scheduler: str | None = option(None, str, "Read on the workers of this Dask scheduler.", "ADDRESS")
    client: Any = option(None, as_given)
    progress: bool = option(False, bool)

    def __post_init__(self) -> None:
        require(self.threads is None or self.threads > 0, "threads must be at least 1")

    @property
    def is_remote(self) -> bool:
        return self.client is not None or self.scheduler is not None


class RunningKeywords(TypedDict, total=False):
    threads: int | None
    scheduler: str | None
    client: Any
    progress: bool
