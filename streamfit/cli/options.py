"""Makes the command's flags from the options that Python has too."""

from collections.abc import Callable, Collection
from dataclasses import Field
from typing import Any

import click

from streamfit.options.base import Options, declared

Command = Callable[..., Any]


def examples(*lines: str) -> str:
    """An epilog that click does not rewrap."""
    return f"\b\nExample{'s' * (len(lines) > 1)}:\n" + "\n".join(f"  {line}" for line in lines)


files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON object a line.")


def flags(kind: type[Options], *only: str, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds the options of this kind, or some of them. They arrive as keywords, None where not given."""

    def add(command: Command) -> Command:
        for name, field in reversed(declared(kind).items()):
            if field.metadata["option"].help and name in (only or [name]) and name not in without:
                command = _flag(name, field)(command)
        return command

    return add


def _flag(name: str, field: Field[Any]) -> Callable[[Command], Command]:
    _, help, metavar, choices, spellings = field.metadata["option"]
    spellings = spellings or (f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}",)
    if isinstance(field.default, bool):
        return click.option(
            *spellings, name, is_flag=True, flag_value=not field.default, default=None, help=help
        )
    kind = click.Choice(list(choices), case_sensitive=False) if choices else None
    return click.option(*spellings, name, type=kind, metavar=metavar, multiple=field.default == (), help=help)
