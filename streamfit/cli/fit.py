from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options import Reading


@click.command(
    "fit",
    epilog=o.examples(
        "streamfit fit tank.csv -x time -y level --per hour",
        "streamfit fit 'logs/*.csv.gz' -x Date+Time -y temp --by sensor --json",
    ),
)
@o.files
@o.reading
@o.per
@o.degree
@o.no_intercept
@click.option(
    "--method",
    type=click.Choice(["ols", "deming", "york"], case_sensitive=False),
    help="Ordinary least squares, or deming or york where x has errors too.  [default: ols]",
)
@o.error_ratio
@click.option("--x-error", metavar="COLUMN", help="For --method york: the standard deviation of each x.")
@click.option("--y-error", metavar="COLUMN", help="For --method york: the standard deviation of each y.")
@o.ridge
@o.level
@o.as_json
@o.save
@click.option("--plot", metavar="PICTURE", help="Draw the data and the fit, as .png, .svg or .pdf.")
@o.threads
@click.option("--scheduler", metavar="ADDRESS", help="Read on the workers of this Dask scheduler.")
def command(files: tuple[str, ...], request: Reading, as_json: bool, **options: Any) -> None:
    """Fit a line to files of any size, in one pass.

    FILE is a path, a glob, a URL or - for standard input: delimited text, JSON, line protocol, Parquet,
    Arrow, .npy or a workbook, compressed or not.
    """
    from streamfit.commands.fit import fit_request

    report(fit_request(files, request, progress=True, **options), as_json)
