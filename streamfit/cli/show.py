from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options.solving import Solving
from streamfit.options.writing import Writing


@o.command("show", "streamfit show tank.state --per day")
@click.argument("state")
@o.flags(Solving, "per", "level", "ridge", "se")
@o.as_json
@o.flags(Writing, "output", "sort", "top", "force")
def command(state: str, as_json: bool, **options: Any) -> None:
    """Report the fit in saved state.

    It is the fit that was reported when the state was saved, but for the options given here.
    """
    from streamfit.commands.show import show

    report(show(state, **options), as_json, options["output"])
