"""Where a live fit's results go."""

import os
from dataclasses import dataclass
from typing import TypedDict

from streamfit.options.base import Options, Path, option, require


@dataclass(frozen=True)
class Serving(Options):
    heading = "Results and running as a service"

    config: str | None = option(
        None, os.fspath, "Take sources and options from this TOML file. Flags override it.", "FILE"
    )
    json: bool = option(False, bool, "Write one JSON object a line.")
    quiet: bool = option(False, bool, "Log only events, not every report.")
    http: str | None = option(None, str, "Serve a dashboard, /metrics and /api/fits.", "[HOST:]PORT")
    publish: str | None = option(None, str, "Keep a retained record at mqtt://HOST/PREFIX/SERIES.", "URL")
    home_assistant: bool = option(False, bool, "Announce what is published to Home Assistant.")
    webhook: str | None = option(
        None, str, "POST each change of alert here. env:NAME takes the URL from a variable.", "URL"
    )
    push: bool = option(False, bool)

    def __post_init__(self) -> None:
        require(self.publish or not self.home_assistant, "--home-assistant needs --publish")


class ServingKeywords(TypedDict, total=False):
    config: Path | None
    quiet: bool
    http: str | int | None
    publish: str | None
    home_assistant: bool
    webhook: str | None
    push: bool
