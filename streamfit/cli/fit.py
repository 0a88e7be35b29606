from typing import Any

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options.modelling import Modelling
from streamfit.options.reading import Reading
from streamfit.options.running import Running
from streamfit.options.solving import Solving
from streamfit.options.writing import Writing


@o.command(
    "fit",
    "streamfit fit tank.csv -x time -y level --per hour",
    "streamfit fit 'logs/*.csv.gz' -x Date+Time -y temp --by sensor --json",
)
@o.files
@o.flags(Reading)
@o.flags(Modelling)
@o.flags(Solving)
@o.as_json
@o.flags(Writing)
@o.flags(Running)
def command(files: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Fit a line to files of any size, in one pass.

    FILE is a path, a glob, a URL or - for standard input: delimited text, JSON, line protocol, Parquet,
    Arrow, .npy or a workbook, compressed or not.
    """
    from streamfit.commands.fit import fit

    report(fit(files, progress=True, **options), as_json, options["output"])
