"""`streamfit.fit`: from any source to a Fit, in one pass unless the method or the errors need more."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from streamfit import storage
from streamfit.atomic import all_or_none
from streamfit.commands.clashes import refuse_clashes
from streamfit.commands.listing import check_listing, fits_of, has_any_fit, keyed_as_asked, listed
from streamfit.engine.plan import Plan, plan
from streamfit.engine.reader import CLUSTER, Reader
from streamfit.engine.spill import Spill, Writer
from streamfit.engine.summing import Summed, blank_model, has_time, sum_rows
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.models.finishing import owner_of
from streamfit.options.base import ColumnName, ColumnNames, share_out, with_keywords
from streamfit.options.modelling import Modelling, ModellingKeywords
from streamfit.options.reading import Reading, ReadingKeywords
from streamfit.options.running import Running, RunningKeywords
from streamfit.options.solving import FROM_ROWS, Solving, SolvingKeywords
from streamfit.options.writing import Writing, WritingKeywords
from streamfit.outputs import check_outputs
from streamfit.paths import local

_KINDS = (Reading, Modelling, Solving, Writing, Running)
_OTHER_ERRORS = "These errors come from the saved sums. Those that `fit` reported need the rows."
_X = ColumnNames | None
_Y = ColumnName | None


class _Keywords(ReadingKeywords, ModellingKeywords, SolvingKeywords, WritingKeywords, RunningKeywords):
    pass


@overload
def fit(source: Any, x: _X = None, y: _Y = None, *, by: None = None, **options: Unpack[_Keywords]) -> Fit: ...
@overload
def fit(
    source: Any, x: _X = None, y: _X = None, *, by: _X = None, **options: Unpack[_Keywords]
) -> FitTable: ...
@with_keywords(*_KINDS)
def fit(
    source: Any, x: _X = None, y: _X = None, *, by: _X = None, **options: Unpack[_Keywords]
) -> Fit | FitTable:
    """Fits a path, glob, folder or URL, a list of them, a data frame or an Arrow stream.

    Returns a Fit. With `by` it returns a FitTable: a mapping to Fit from each group's text, or tuple of
    texts if `by` is a list, that also turns into a frame. With several y it does too, and the name of the y
    is the key or its last part. The options are those of `streamfit fit`.
    """
    request, modelling, solving, writing, running = share_out({"x": x, "y": y, "by": by, **options}, *_KINDS)
    refuse_clashes(request, modelling, solving, writing, running)
    request = _with_further_columns(request, modelling)
    if writing.update is not None:
        return keyed_as_asked(_updated(source, request, modelling, solving, writing, running), by)
    if writing.plot is not None:
        from streamfit.views.picture import check_target

        check_target(writing.plot)
    planned = plan(source, request)
    check_outputs(
        planned.inputs, writing.force, state=writing.save, fits=writing.output, picture=writing.plot
    )
    with all_or_none():
        result = _fitted(planned, modelling, solving, writing, running)
    return keyed_as_asked(result, by)


def _with_further_columns(request: Reading, modelling: Modelling) -> Reading:
    """Absorbed levels are summed as groups, whose codes also serve where they are the clusters."""
    if modelling.x_error is not None and modelling.y_error is not None:
        request = replace(request, named=(("x_error", modelling.x_error), ("y_error", modelling.y_error)))
    if modelling.absorb is not None:
        request = replace(request, by=(*request.by, modelling.absorb))
    if modelling.cluster not in (None, modelling.absorb):
        request = replace(request, labels=((CLUSTER, str(modelling.cluster)),))
    return request


def _updated(
    source: Any, request: Reading, modelling: Modelling, solving: Solving, writing: Writing, running: Running
) -> Fit | FitTable:
    from streamfit.commands.update import updating

    with updating(str(writing.update), request, modelling) as update, all_or_none():
        planned, new = update.plan(source), None
        check_outputs(update.inputs, writing.force, fits=writing.output)
        if planned:
            with Reader(planned, running) as reader:
                new = sum_rows(reader, blank_model(planned, modelling, solving)).model
        result = fits_of(update.total(new, solving))
        if has_any_fit(result):
            update.save()
        return listed(result, writing)


def _fitted(
    planned: Plan, modelling: Modelling, solving: Solving, writing: Writing, running: Running
) -> Fit | FitTable:
    is_york, is_robust = solving.method == "york", solving.method == "robust"
    has_own_errors = solving.se in FROM_ROWS or modelling.cluster is not None
    plain = replace(solving, method="ols" if is_york or is_robust else solving.method, lags=None)
    blank = blank_model(planned, modelling, replace(plain, se="auto") if has_own_errors else plain)
    if is_york or is_robust or (has_own_errors and not writing.save):
        blank.solving = replace(plain, se="classical")
    check_listing(blank, writing)
    steps = _steps(modelling, solving, has_time(planned, blank.spec))
    known = blank.provenance
    # Rows are drawn as they were read, unless it takes the fit to place them.
    draws_later = writing.plot is not None and bool(
        is_robust or known.levels or known.absorbed or known.has_y_key
    )
    keeps = (planned.once and bool(steps or draws_later)) or (is_robust and bool(planned.inputs))

    with Spill() as spill, Reader(planned, running, keeps) as reader:
        if is_york:
            from streamfit.engine import york
            from streamfit.engine.descent import refit_each

            york.check_columns(planned)
        writer = york.CheckedWriter if is_york else Writer
        spills = is_york or (writing.plot is not None and not draws_later)
        summed = sum_rows(reader, blank, partial(writer, spill) if spills else None)
        result = _solved(summed, "classical" if has_own_errors else None)
        if is_york:
            result = refit_each(result, summed.also.rows(), york.fit_york, running.threads, running.progress)
        keys = getattr(summed.model, "keys", None)
        if not (steps or planned.once):  # only the pass may have shown that an x is a time
            steps = _steps(modelling, solving, has_time(planned, result.subject.spec))
        if steps:
            from streamfit.engine.rereading import refined

            result = refined(result, keys, reader, steps)
        if writing.save is not None and (has_any_fit(result) or _is_a_start(summed.model, writing.save)):
            if has_own_errors:
                owner = owner_of(summed.model)
                said = (*owner.provenance.understood, _OTHER_ERRORS)
                owner.provenance = replace(owner.provenance, understood=said)
            storage.write(summed.model, writing.save)
        shown = listed(result, writing)
        if writing.plot is not None and has_any_fit(result):
            from streamfit.commands.plot import draw, draw_again

            if spills:
                draw(shown, summed.also.rows(), writing.plot, running.threads)
            else:
                draw_again(shown, keys, reader, spill, writing.plot, running.threads)
    return shown


def _is_a_start(sums: Any, path: str) -> bool:
    """Rows too few for a fit may yet be merged with others. They replace nothing."""
    return bool(sums.rows[:, 1].any() if hasattr(sums, "rows") else sums.n) and not os.path.exists(
        local(path)
    )


def _solved(summed: Summed, se: str | None) -> Fit | FitTable:
    result = fits_of(summed.model, se=se)
    return replace(result, glimpse=summed.glimpse.rows()) if isinstance(result, Fit) else result


def _steps(modelling: Modelling, solving: Solving, is_timed: bool) -> Any:
    """What takes each fit through further passes, if anything does."""
    if solving.method == "robust":
        from streamfit.engine.robust import robust

        return partial(robust, solving.se)
    may_be_serial = solving.se == "serial" or (solving.se == "auto" and is_timed)
    if (
        solving.se in FROM_ROWS
        or modelling.cluster is not None
        or (modelling.absorb is not None and may_be_serial)
    ):
        from streamfit.engine.scoring import Asked, linear_errors

        return partial(linear_errors, Asked.of(solving, modelling.cluster))
    return None
