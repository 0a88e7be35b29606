from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options.reading import Reading
from streamfit.options.running import Running
from streamfit.options.solving import Curving
from streamfit.options.writing import Writing


@o.command(
    "curve",
    "streamfit curve tea.csv -x time -y temp --per minute --model exponential --plot tea.png",
    "streamfit curve tea.csv --model 'a*exp(-x/tau)+c' --start a=50,tau=10,c=20",
)
@o.files
@click.option(
    "--model",
    required=True,
    metavar="MODEL",
    help="exponential, power, logistic, or an expression in x (x1, x2, ... for several) and parameters.",
)
@click.option("--start", metavar="NAME=VALUE,...", multiple=True, help="A starting value for each parameter.")
@o.flags(Reading)
@o.flags(Curving)
@o.as_json
@o.flags(Writing, without=["save", "update"])
@o.flags(Running, "threads")
def command(files: tuple[str, ...], start: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Fit a nonlinear model to files of any size.

    The input is parsed once and kept in temporary files, so - for standard input works too.
    """
    from streamfit.commands.curve import curve

    report(curve(files, start=",".join(start), progress=True, **options), as_json, options["output"])
