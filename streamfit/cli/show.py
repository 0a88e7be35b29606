from typing import Any

import click

from streamfit.cli import options as o
from streamfit.cli.output import report
from streamfit.options.base import declared
from streamfit.options.solving import Solving
from streamfit.options.watching import Limits
from streamfit.options.writing import Writing


@o.command("show", "streamfit show tank.state --per day", "streamfit show tank.state --below 100 --within 2d")
@click.argument("state")
@o.flags(Solving, "per", "level", "ridge", "se")
@o.flags(Limits)
@o.as_json
@o.flags(Writing, "output", "sort", "top", "force")
def command(state: str, as_json: bool, **options: Any) -> None:
    """Report the fit in saved state.

    It is the fit that was reported when the state was saved, but for the options given here. With limits, it
    is each series' alert and forecast as of its last reading.
    """
    from streamfit.commands.show import show

    limits = Limits.of(**{name: options.pop(name) for name in declared(Limits)})
    result = None if limits != Limits() else show(state, **options)
    # A watch whose series have windows of their own has more than one table can hold.
    is_partial = result is not None and result.subject.provenance.other.get("watch", {}).get("others")
    if result is None or (is_partial and not any(options[name] for name in ("output", "sort", "top"))):
        from streamfit.live.saved import show_series

        show_series(state, limits, as_json, **options)
    else:
        report(result, as_json, options["output"])
