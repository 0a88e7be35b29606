import dataclasses
from typing import Any

import click

from streamfit.cli import options as o
from streamfit.errors import DataError
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.options.writing import Writing
from streamfit.terminal import json_line, printable


@o.command(
    "predict",
    "streamfit predict tank.state --at '2026-03-08 12:00'",
    "streamfit predict probe.state --solve 41.5",
    "streamfit predict probe.state readings.csv -o checked.csv",
    "streamfit predict probe.state unknowns.csv --solve signal",
)
@click.argument("state")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--at", metavar="X", multiple=True, help="Predict y here; 1.5,20 for two x. Can be repeated.")
@click.option(
    "--solve",
    metavar="Y",
    multiple=True,
    help="Find the x that gives this y. Can be repeated. With FILE, the column of y.",
)
@click.option(
    "--interval",
    type=click.Choice(["prediction", "mean"], case_sensitive=False),
    default="prediction",
    show_default=True,
    help="The interval of one new reading, or of the line itself.",
)
@o.flags(Solving, "level")
@o.as_json
@click.option("-o", "--output", metavar="OUT", help="A .csv or .parquet file.  [default: standard output]")
@click.option("--bare", is_flag=True, help="Leave out the columns of FILE that the fit does not use.")
@o.flags(Writing, "force")
@o.flags(Reading, without=["time"])
def command(
    state: str,
    files: tuple[str, ...],
    at: tuple[str, ...],
    solve: tuple[str, ...],
    interval: str,
    level: float | None,
    as_json: bool,
    output: str | None,
    bare: bool,
    force: bool | None,
    **reading: Any,
) -> None:
    """Apply a saved fit: at an x, backwards from a y, or to every row of a file.

    FILE is read with the columns and options that STATE was made with, unless others are given.
    One that has y and no x is solved for x.
    After a weighted fit, --weight gives that of the new readings: a number, a column or an expression.
    """
    if bool(at) == bool(files or solve) or (files and len(solve) > 1):
        raise click.UsageError("give FILE, --at X, --solve Y, or FILE with one --solve COLUMN")
    if reading["where"] and not files:
        raise click.UsageError("--where is for the rows of a FILE")
    if output and (as_json or not files):
        raise click.UsageError("-o is for the rows of a FILE, without --json")
    from streamfit.commands.predict import predict_at, solve_for
    from streamfit.commands.saved_fit import SavedFit

    saved = SavedFit(state, dataclasses.replace(Reading.of(**reading), keep_others=not bare), level, interval)
    if files:
        from streamfit.commands.predict_file import predict_file

        for line in predict_file(saved, files, solve[0] if solve else None, output, as_json, bool(force)):
            click.echo(printable(line), err=True)
        return
    failures = []
    for answer in predict_at(saved, at) if at else solve_for(saved, solve):
        click.echo(json_line(answer.to_dict()) if as_json else str(answer))
        failures += [answer.status] * (answer.status != "ok")
    if failures:
        raise DataError(
            f"{len(failures):,} without an answer: {failures[0]}" if failures[1:] else failures[0]
        )
