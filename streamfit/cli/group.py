"""The group of commands. Each has a module, which imports its work when it runs."""

import signal
import sys
from importlib import import_module
from typing import Any

import click

from streamfit import __version__, system
from streamfit.cli.options import examples
from streamfit.errors import StreamfitError, UsageError
from streamfit.paths import shown
from streamfit.terminal import printable

COMMANDS: list[str] = [
    "fit",
    "watch",
    "rolling",
    "curve",
    "predict",
    "merge",
    "show",
]


class _Failure(click.ClickException):
    def __init__(self, message: object) -> None:
        super().__init__("\n".join(map(printable, shown(str(message)).split("\n"))))


class _WrongCall(_Failure):
    exit_code = 2


class _Commands(click.Group):
    """Loads a command when it is asked for, and turns its errors into a message and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"streamfit.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except StreamfitError as error:
            raise (_WrongCall if isinstance(error, UsageError) else _Failure)(error) from error
        except KeyboardInterrupt:
            system.end_by(signal.SIGINT)
        except OSError as error:
            if system.is_reader_gone(error):
                system.end_for_lack_of_reader()
            reason = error.strerror or error
            raise _Failure(f"{error.filename}: {reason}" if error.filename else reason) from error
        except MemoryError as error:
            raise _Failure("out of memory") from error


@click.group(
    "streamfit",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples("streamfit fit tank.csv -x time -y level --per hour", "streamfit fit --help"),
)
@click.version_option(__version__, prog_name="streamfit")
def commands() -> None:
    """Exact least squares for live sensors and for files too big for memory."""
