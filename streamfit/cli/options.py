"""The options that several commands share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import click

from streamfit.limits import MAX_DEGREE
from streamfit.options import FORMATS, Reading

Command = Callable[..., Any]


def examples(*lines: str) -> str:
    """An epilog that click does not rewrap."""
    return f"\b\nExample{'s' * (len(lines) > 1)}:\n" + "\n".join(f"  {line}" for line in lines)


files = click.argument("files", metavar="FILE...", nargs=-1, required=True)
as_json = click.option("--json", "as_json", is_flag=True, help="Write one JSON object a line.")
per = click.option(
    "--per",
    type=click.Choice(["second", "minute", "hour", "day", "year"], case_sensitive=False),
    help="Also give the slope as a rate per this much time.",
)
level = click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="The confidence level of intervals.  [default: 0.95]",
)
degree = click.option(
    "--degree", type=click.IntRange(1, MAX_DEGREE), default=1, metavar="D", help="Fit a polynomial in x."
)
no_intercept = click.option(
    "--no-intercept",
    "intercept",
    is_flag=True,
    flag_value=False,
    default=True,
    help="Fit through the origin.",
)
ridge = click.option(
    "--ridge", type=click.FloatRange(0), metavar="PENALTY", help="Shrink all terms but the intercept."
)
error_ratio = click.option(
    "--error-ratio",
    type=click.FloatRange(0, min_open=True),
    metavar="RATIO",
    help="For --method deming: var(y error) / var(x error).  [default: 1]",
)
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Threads that read.  [default: one a core]"
)
save = click.option("--save", metavar="STATE", help="Save the sums, for show, merge and predict.")

_READING = [
    click.option(
        "-x",
        metavar="COLUMN",
        multiple=True,
        help="What y depends on: a name, a position from 1, a dotted path or Date+Time. Repeat for several.",
    ),
    click.option("-y", metavar="COLUMN", help="What to explain. Two columns need neither -x nor -y."),
    click.option("--by", metavar="COLUMN", multiple=True, help="Fit each group apart. Repeat for several."),
    click.option("--weight", metavar="COLUMN", help="The weight of each row, as 1 / variance."),
    click.option(
        "--missing", metavar="VALUE", multiple=True, help="A fill value, such as -200. Repeat for several."
    ),
    click.option("--skip-bad", is_flag=True, help="Skip and count malformed rows."),
    click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy", "ymd"], case_sensitive=False),
        help="How to read a date such as 01/02/03.",
    ),
    click.option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns"], case_sensitive=False),
        help="Read a numeric x as Unix time in this unit.",
    ),
    click.option("--timezone", metavar="ZONE", help="The zone of times that name none.  [default: UTC]"),
    click.option(
        "--format", type=click.Choice(FORMATS, case_sensitive=False), help="The format.  [default: detected]"
    ),
    click.option("--encoding", metavar="NAME", help="The text encoding.  [default: detected]"),
    click.option("--separator", metavar="CHAR", help="A character, tab or space.  [default: detected]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: detected]"),
    click.option(
        "--header",
        type=click.IntRange(0),
        metavar="LINE",
        help="The line that names the columns; 0 for none.  [default: detected]",
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet.  [default: first with the columns]"),
    click.option("--member", metavar="GLOB", help="The files to read in a zip archive that has several."),
]


def reading(command: Command) -> Command:
    """Adds the options that say what to read and how, and passes them on as one argument, `request`."""

    @functools.wraps(command)
    def with_request(**given: Any) -> Any:
        asked = {f.name: given.pop(f.name) for f in dataclasses.fields(Reading) if f.name in given}
        return command(request=Reading(**asked), **given)

    wrapped: Command = with_request
    for option in reversed(_READING):
        wrapped = option(wrapped)
    return wrapped


def span(command: Command) -> Command:
    """Adds --window and --half-life, each a number of rows or the text of a duration."""
    window = click.option(
        "--window", metavar="SPAN", callback=_span, help="Fit only the last rows (100) or time (15min)."
    )
    half_life = click.option(
        "--half-life",
        metavar="SPAN",
        callback=_span,
        help="Halve a row's weight after these rows or this time.",
    )
    return window(half_life(command))


def _span(context: click.Context, _: click.Parameter, text: str | None) -> float | str | None:
    if text is None:
        return None
    if any(context.params.get(other) is not None for other in ("window", "half_life")):
        raise click.UsageError("give --window or --half-life, not both")
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if number.is_integer() else number
