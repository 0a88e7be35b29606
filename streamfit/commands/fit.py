"""`streamfit.fit`: one pass from any source to a Fit."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from streamfit import storage
from streamfit.batch import Batch
from streamfit.commands.merge import refuse_to_replace
from streamfit.engine.fills import FillWatch
from streamfit.engine.parts import Consumer
from streamfit.engine.passes import consume
from streamfit.engine.plan import Plan, plan
from streamfit.engine.results import Columns, Fits, fits_of, keyed_as_asked, notes_of
from streamfit.engine.spill import Spill, Writer
from streamfit.errors import UsageError
from streamfit.formats.detect.rules import refuse_serial_days
from streamfit.inference.fit import Fit
from streamfit.models.accumulator import Accumulator
from streamfit.models.groups import Groups
from streamfit.options import Reading, request_of


def fit(
    source: Any,
    x: Columns = None,
    y: str | int | None = None,
    *,
    by: Columns = None,
    degree: int = 1,
    intercept: bool = True,
    ridge: float | None = None,
    level: float | None = None,
    per: str | None = None,
    method: str | None = None,
    error_ratio: float | None = None,
    x_error: str | int | None = None,
    y_error: str | int | None = None,
    save: str | os.PathLike[str] | None = None,
    plot: Any = None,
    threads: int | None = None,
    client: Any = None,
    scheduler: str | None = None,
    progress: bool = False,
    **reading: Any,
) -> Any:
    """Fits a path, glob or URL, a list of them, a data frame or an Arrow stream, in one pass.

    Returns a Fit; with `by`, a mapping to Fit from each group's text, or tuple of texts if `by` is a list.
    The options are those of `streamfit fit`. `reading` takes weight, missing, skip_bad, date_order,
    time_unit, timezone, format, encoding, separator, decimal, header, sheet and member.
    """
    result = fit_request(
        source,
        request_of(x=x, y=y, by=by, **reading),
        degree=degree,
        save=save,
        plot=plot,
        x_error=x_error,
        y_error=y_error,
        threads=threads,
        client=client,
        scheduler=scheduler,
        progress=progress,
        intercept=intercept,
        ridge=ridge,
        level=level,
        per=per,
        method=method,
        error_ratio=error_ratio,
    )
    return keyed_as_asked(result, by)


def fit_request(
    source: Any,
    request: Reading,
    *,
    degree: int,
    save: str | os.PathLike[str] | None,
    threads: int | None,
    scheduler: str | None,
    progress: bool,
    client: Any = None,
    plot: Any = None,
    x_error: str | int | None = None,
    y_error: str | int | None = None,
    **choices: Any,
) -> Fit | Fits:
    """What the function and the command share. `choices` are those of `Accumulator.fit`, None if not made."""
    options = {name: value for name, value in choices.items() if value is not None}
    if "error_ratio" in options and options.get("method") != "deming":
        raise UsageError("--error-ratio belongs to --method deming")
    is_remote = client is not None or scheduler is not None
    is_york = options.get("method") == "york"
    keeper = Writer
    if is_york:
        from streamfit.engine import york
        from streamfit.engine.descent import refit_each

        others = {"--degree": degree > 1, "--save": save is not None, "--scheduler": is_remote}
        others |= {
            "--no-intercept": not options.get("intercept", True),
            "--ridge": bool(options.get("ridge")),
        }
        request, keeper = york.york_request(request, (x_error, y_error), others), york.CheckedWriter
        del options["method"]
    elif x_error is not None or y_error is not None:
        raise UsageError("--x-error and --y-error belong to --method york")
    if plot is not None:
        from streamfit.commands import plot as pictures
        from streamfit.views.picture import check_target

        check_target(plot)
        if is_remote:
            raise UsageError("--plot needs the rows on this machine, so it does not go with --scheduler")
    planned = plan(source, request)
    planned.check_output(save)
    refuse_to_replace(save)
    if scheduler is not None:
        from streamfit.engine.cluster import connected
    with Spill() as spill, nullcontext(client) if scheduler is None else connected(scheduler) as client:
        also = partial(keeper, spill) if is_york or plot is not None else None
        model, kept = fit_model(
            planned,
            degree=degree,
            options=options,
            threads=threads,
            client=client,
            progress=progress,
            also=also,
        )
        # Saved first, so that the pass is not lost to an option that the data turn out not to suit.
        if save is not None:
            storage.save(model, save)
        result = fits_of(model)
        if is_york:
            result = refit_each(result, kept.rows(), york.fit_york, threads, progress)
        if plot is not None:
            pictures.draw(result, kept.rows(), plot, threads)
    return result


def fit_model(
    planned: Plan,
    *,
    degree: int = 1,
    options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    client: Any = None,
    progress: bool = False,
    also: Callable[[], Consumer] | None = None,
) -> tuple[Any, Any]:
    """The model of all rows, and the merged consumers of `also`, which see each batch in the same pass."""
    single = Accumulator(
        list(planned.x_names), degree, target=planned.y_name, time_unit=planned.request.time_unit
    )
    single.fit(**options or {})  # refuses a wrong option now, and not after the pass
    make = partial(_Sums, Groups(single) if planned.by_names else single, len(planned.x_names), also)
    if client is None:
        sums, tally = consume(planned, make, threads, progress)
    else:
        from streamfit.engine.cluster import consume_on

        sums, tally = consume_on(client, planned, make, progress)
    if (options or {}).get("per") and not planned.times[0]:
        refuse_serial_days(planned.x_names[0], *sums.fills.span(0))
    # Lines with neither a group nor a reading, such as status records, are no group that failed to fit.
    nameless = "" if len(planned.by_names) == 1 else ("",) * len(planned.by_names)
    if planned.by_names and nameless in sums.model and not sums.model[nameless].n:
        tally.messages += sums.model.pop(nameless).missing
    sums.model.options.update(options or {})
    sums.model.notes.update(
        notes_of(planned, tally), hints=sums.fills.hints([*planned.x_names, planned.y_name])
    )
    return sums.model, sums.also


class _Sums:
    """What one part adds its rows to."""

    def __init__(self, prototype: Any, width: int, also: Callable[[], Consumer] | None) -> None:
        self.model = prototype.blank()
        self.fills = FillWatch(width + 1)
        self.also = also() if also else None

    def add(self, batch: Batch) -> None:
        if isinstance(self.model, Groups):
            self.model.add(batch, exclusive=True)
        else:
            self.model.add(batch)
        self.fills.add(batch)
        if self.also is not None:
            self.also.add(batch)

    def merge(self, later: "_Sums") -> None:
        if isinstance(self.model, Groups):
            self.model.absorb(later.model)
        else:
            self.model.merge(later.model)
        self.fills.merge(later.fills)
        if self.also is not None and later.also is not None:
            self.also.merge(later.also)
