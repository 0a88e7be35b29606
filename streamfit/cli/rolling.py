from typing import Any

import click

from streamfit.cli import options as o
from streamfit.options.reading import Reading
from streamfit.options.rolling import Tracing
from streamfit.options.solving import Solving
from streamfit.options.watching import Forgetting
from streamfit.options.writing import Writing
from streamfit.terminal import printable


@o.command(
    "rolling",
    "streamfit rolling tank.csv -x time -y level --window 2h --per hour -o trend.csv",
    "streamfit rolling returns.csv -x market -y stock --time date --window 90d --min-rows 30",
)
@o.files
@o.flags(Forgetting)
@click.option(
    "--expanding", is_flag=True, cls=o.Flag, heading=Forgetting.heading, help="Fit all earlier rows alike."
)
@o.flags(Solving, "per")
@o.flags(Tracing)
@click.option(
    "-o",
    "--output",
    cls=o.Flag,
    heading=Tracing.heading,
    metavar="OUT",
    help="A .csv or .parquet file.  [default: standard output]",
)
@o.flags(Writing, "force")
@o.flags(Reading)
def command(files: tuple[str, ...], expanding: bool, **options: Any) -> None:
    """Write the fit of a moving window for every row."""
    if expanding == (options["window"] is not None or options["half_life"] is not None):
        raise click.UsageError("give one of --window, --half-life and --expanding")
    from streamfit.commands.rolling_table import write_rolling

    for line in write_rolling(files, **options):
        click.echo(printable(line), err=True)
