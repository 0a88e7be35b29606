"""Makes the command's flags from the options that Python has too, and lists them under headings."""

from collections.abc import Callable, Collection
from dataclasses import Field
from typing import Any

import click

from streamfit.options.base import Options, declared

Command = Callable[..., Any]


def examples(*lines: str) -> str:
    """An epilog that click does not rewrap."""
    return f"\b\nExample{'s' * (len(lines) > 1)}:\n" + "\n".join(f"  {line}" for line in lines)


class Flag(click.Option):
    def __init__(self, *arguments: Any, heading: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.heading = heading


class Sectioned(click.Command):
    """Lists flags under their headings, and refuses a second value for one that takes only one."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (record := flag.get_help_record(ctx)):
                sections.setdefault(getattr(flag, "heading", ""), []).append(record)
        sections["Other options" if len(sections) > 1 else "Options"] = sections.pop("")
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if (
                isinstance(flag, click.Option)
                and not (flag.multiple or flag.is_flag)
                and given.count(flag) > 1
            ):
                raise click.UsageError(f"{flag.opts[-1]} takes one value, and was given twice", ctx)
        return super().parse_args(ctx, args)


def command(name: str, *lines: str) -> Callable[[Command], click.Command]:
    """`lines` are examples."""
    return click.command(name, cls=Sectioned, epilog=examples(*lines))


files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON object a line.")


def flags(kind: type[Options], *only: str, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds the options of this kind, or some of them. They arrive as keywords, None where not given."""

    def add(command: Command) -> Command:
        for name, field in reversed(declared(kind).items()):
            if field.metadata["option"].help and name in (only or [name]) and name not in without:
                command = _flag(name, field, kind.heading)(command)
        return command

    return add


def _flag(name: str, field: Field[Any], heading: str) -> Callable[[Command], Command]:
    _, help, metavar, choices, spellings, group = field.metadata["option"]
    spellings = spellings or (f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}",)
    shape: dict[str, Any] = {"metavar": metavar, "multiple": field.default == ()}
    if isinstance(field.default, bool):
        shape = {"is_flag": True, "flag_value": not field.default, "default": None}
    elif choices:
        shape["type"] = click.Choice(list(choices), case_sensitive=False)
    return click.option(*spellings, name, cls=Flag, heading=group or heading, help=help, **shape)
