from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report


@click.command("show", epilog=o.examples("streamfit show tank.state --per day"))
@click.argument("state")
@o.per
@o.level
@o.ridge
@o.as_json
def command(state: str, as_json: bool, **choices: Any) -> None:
    """Report the fit in saved state.

    It is the fit that was reported when the state was saved, but for the options given here.
    """
    from streamfit.engine.results import fits_of
    from streamfit.storage import load

    report(
        fits_of(load(state), **{name: value for name, value in choices.items() if value is not None}), as_json
    )
