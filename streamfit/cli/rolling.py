from typing import Any

import click

from streamfit.cli import options as o
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.options.watching import Forgetting
from streamfit.terminal import printable


@click.command(
    "rolling",
    epilog=o.examples("streamfit rolling tank.csv -x time -y level --window 2h --per hour -o trend.csv"),
)
@o.files
@o.flags(Reading)
@o.flags(Forgetting)
@click.option("--expanding", is_flag=True, help="Fit all earlier rows alike.")
@o.flags(Solving, "per")
@click.option("--stats", is_flag=True, help="Add R², standard errors and the one-step-ahead residual.")
@click.option("-o", "--output", metavar="OUT", help="A .csv or .parquet file.  [default: standard output]")
def command(files: tuple[str, ...], expanding: bool, **options: Any) -> None:
    """Write the fit of a moving window for every row."""
    if expanding == (options["window"] is not None or options["half_life"] is not None):
        raise click.UsageError("give one of --window, --half-life and --expanding")
    from streamfit.commands.rolling import write_rolling

    for line in write_rolling(files, **options):
        click.echo(printable(line), err=True)
