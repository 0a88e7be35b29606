"""`streamfit rolling`: the fit after every row, from files of any size to a table."""

from collections.abc import Sequence
from typing import Any

from streamfit._kernel.columns.min_max import extremes
from streamfit.batch import Batch, Column
from streamfit.engine.passes import batches
from streamfit.engine.plan import Plan, plan
from streamfit.errors import DataError, UsageError
from streamfit.formats.decoder import Tally
from streamfit.models.groups import Groups
from streamfit.models.rolling import model_for
from streamfit.options.base import share_out
from streamfit.options.reading import Reading
from streamfit.options.solving import Solving
from streamfit.options.watching import Forgetting
from streamfit.texts import Texts
from streamfit.time import SECONDS_PER, check_seconds, refuse_serial_days
from streamfit.views.tables import key_columns, table_writer

_STATISTICS = ("r2", "slope_stderr", "intercept_stderr", "residual")


def write_rolling(files: Sequence[str], *, stats: bool, output: str | None, **options: Any) -> list[str]:
    """With neither `window` nor `half_life` the fit expands. Returns notes on the input."""
    request, forgetting, solving = share_out(options, Reading, Forgetting, Solving)
    per = solving.per
    if len(request.x) > 1:
        raise UsageError("rolling fits a straight line: give one -x")
    planned = plan(files, request)
    planned.check_output(output)
    model: Any = model_for(
        forgetting.window,
        forgetting.half_life,
        features=list(planned.x_names),
        target=planned.y_name,
        time_unit=request.time_unit,
    )
    needs_seconds = bool(per or model.spec.timed) and not planned.times[0]
    model = Groups(model) if planned.by_names else model

    tally = Tally()
    rows = 0
    with table_writer(output) as write:
        # A bar would be drawn through rows that go to the same terminal.
        for batch in batches(planned, tally, progress=output not in (None, "-")):
            if needs_seconds and not rows:
                refuse_serial_days(planned.x_names[0], *extremes(batch.x[0].values))
            write(_columns(planned, batch, _trace(model, batch, stats, rows), per, stats))
            rows += batch.size
        if not rows:
            raise DataError("there are no rows to fit")
    skipped = [f"Skipped {tally.bad:,} bad row{'s' * (tally.bad > 1)}. The first: {tally.first_bad}"]
    return [*planned.notes, *skipped * bool(tally.bad)]


def _trace(model: Any, batch: Batch, stats: bool, rows_before: int) -> Any:
    try:
        return model._trace(batch, stats)
    except DataError as error:
        if (row := getattr(error, "row", None)) is None:
            raise
        raise DataError(f"at reading {rows_before + row + 1:,}: {error}") from error


def _columns(planned: Plan, batch: Batch, fits: Any, per: str | None, stats: bool) -> dict[str, Any]:
    results = {"slope": fits.slope, "intercept": fits.intercept}
    if per:
        if not batch.x[0].is_time:
            check_seconds(max(extremes(batch.x[0].values), key=abs))
        results["rate"] = fits.slope * SECONDS_PER[per]
    results |= {name: getattr(fits, name) for name in _STATISTICS if stats}
    given: list[tuple[str, Column | Texts]] = [*key_columns(planned.by_names, batch).items()]
    columns: dict[str, Any] = {}
    for name, column in [*given, (planned.x_names[0], batch.x[0]), (planned.y_name, batch.y)]:
        while name in results or name in columns:
            name += "_input"
        columns[name] = column
    return columns | results
