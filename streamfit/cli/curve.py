from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options import Reading


@click.command(
    "curve",
    epilog=o.examples(
        "streamfit curve tea.csv -x time -y temp --per minute --model exponential --plot tea.png",
        "streamfit curve tea.csv --model 'a*exp(-x/tau)+c' --start a=50,tau=10,c=20",
    ),
)
@o.files
@click.option(
    "--model",
    required=True,
    metavar="MODEL",
    help="exponential, power, logistic, or an expression in x (x1, x2, ... for several) and parameters.",
)
@click.option("--start", metavar="NAME=VALUE,...", multiple=True, help="A starting value for each parameter.")
@o.reading
@click.option(
    "--per",
    type=click.Choice(["second", "minute", "hour", "day", "year"], case_sensitive=False),
    help="The unit in which a time counts from the first reading.  [default: second]",
)
@o.level
@o.as_json
@click.option("--plot", metavar="PICTURE", help="Draw the data and the fit, as .png, .svg or .pdf.")
@click.option(
    "--max-passes", type=click.IntRange(1), metavar="N", help="Give up after this many.  [default: 1000]"
)
@o.threads
def command(
    files: tuple[str, ...], request: Reading, start: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Fit a nonlinear model to files of any size.

    The input is parsed once and kept in temporary files, so - for standard input works too.
    """
    from streamfit.commands.curve import curve_request

    report(curve_request(files, request, start=",".join(start), progress=True, **options), as_json)
