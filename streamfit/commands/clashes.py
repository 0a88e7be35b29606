"""The options of `fit` that do not go together."""

from streamfit.options.base import require
from streamfit.options.modelling import Modelling
from streamfit.options.reading import Reading
from streamfit.options.running import Running
from streamfit.options.solving import FROM_ROWS, Solving
from streamfit.options.writing import Writing

_FROM_ROWS = ("--cluster", *(f"--se {name}" for name in FROM_ROWS))
_NOT_A_LINE = ("--degree", "--season", "--absorb", "--no-intercept", "--ridge", "several -x", *_FROM_ROWS)
_CLASHES = {
    "--method york": (*_NOT_A_LINE, "--save", "--update", "--scheduler", "--weight", "--se serial"),
    "--method deming": ("--season", "--absorb", *_FROM_ROWS),
    "--method robust": ("--absorb", "--ridge", "--save", "--update", *_FROM_ROWS),
    "--cluster": ("--se classical", "--se serial", *_FROM_ROWS[1:]),
    "--ridge": ("--absorb", *_FROM_ROWS),
    "--absorb": ("--no-intercept",),
    "--update": ("--save", "--plot", *_FROM_ROWS),
}


def refuse_clashes(
    request: Reading, modelling: Modelling, solving: Solving, writing: Writing, running: Running
) -> None:
    solving.refuse_unused()
    errors = (modelling.x_error, modelling.y_error)
    if solving.method == "york":
        require(
            None not in errors, "--method york needs --x-error and --y-error, columns of standard deviations"
        )
    else:
        require(errors == (None, None), "--x-error and --y-error belong to --method york")
    require(
        writing.plot is None or not running.is_remote,
        "--plot needs the rows on this machine, so it does not go with --scheduler",
    )
    require(modelling.absorb not in request.by, "--absorb does not go with --by of the same column")
    given = {
        f"--method {solving.method}": True,
        f"--se {solving.se}": True,
        "--degree": modelling.degree > 1,
        "--season": modelling.season,
        "--absorb": modelling.absorb is not None,
        "--cluster": modelling.cluster is not None,
        "--no-intercept": not solving.intercept,
        "--ridge": solving.ridge,
        "several -x": len(request.x) > 1,
        "--weight": request.weight,
        "--save": writing.save is not None,
        "--update": writing.update is not None,
        "--plot": writing.plot is not None,
        "--scheduler": running.is_remote,
    }
    for name, others in _CLASHES.items():
        clashing = [other for other in others if given.get(name) and given.get(other)]
        require(not clashing, f"{name} does not go with {' or '.join(clashing)}")
