"""`streamfit.fit`: one pass from any source to a Fit."""

from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from streamfit import storage
from streamfit.commands.listing import check_listing, keyed_as_asked, listed
from streamfit.commands.merge import refuse_to_replace
from streamfit.engine.plan import plan
from streamfit.engine.spill import Spill, Writer
from streamfit.engine.summing import blank_model, sum_rows
from streamfit.inference.fit import Fit
from streamfit.inference.fit_table import FitTable
from streamfit.options.base import ColumnName, ColumnNames, require, share_out, with_keywords
from streamfit.options.modelling import Modelling, ModellingKeywords
from streamfit.options.reading import Reading, ReadingKeywords
from streamfit.options.running import Running, RunningKeywords
from streamfit.options.solving import Solving, SolvingKeywords
from streamfit.options.writing import Writing, WritingKeywords

_KINDS = (Reading, Modelling, Solving, Writing, Running)
_X = ColumnNames | None
_Y = ColumnName | None


class _Keywords(ReadingKeywords, ModellingKeywords, SolvingKeywords, WritingKeywords, RunningKeywords):
    pass


@overload
def fit(source: Any, x: _X = None, y: _Y = None, *, by: None = None, **options: Unpack[_Keywords]) -> Fit: ...
@overload
def fit(
    source: Any, x: _X = None, y: _Y = None, *, by: ColumnNames, **options: Unpack[_Keywords]
) -> FitTable: ...
@with_keywords(*_KINDS)
def fit(
    source: Any, x: _X = None, y: _Y = None, *, by: _X = None, **options: Unpack[_Keywords]
) -> Fit | FitTable:
    """Fits a path, glob or URL, a list of them, a data frame or an Arrow stream, in one pass.

    Returns a Fit. With `by` it returns a FitTable: a mapping to Fit from each group's text, or tuple of
    texts if `by` is a list, that also turns into a frame. The options are those of `streamfit fit`.
    """
    request, modelling, solving, writing, running = share_out({"x": x, "y": y, "by": by, **options}, *_KINDS)
    solving.refuse_unused()
    is_york = solving.method == "york"
    keeper = Writer
    if is_york:
        from streamfit.engine import york
        from streamfit.engine.descent import refit_each

        request, keeper = york.york_request(request, modelling, solving, writing, running), york.CheckedWriter
        solving = replace(solving, method="ols")
    else:
        require(
            modelling.x_error is modelling.y_error is None, "--x-error and --y-error belong to --method york"
        )
    if writing.plot is not None:
        from streamfit.commands.plot import draw
        from streamfit.views.picture import check_target

        check_target(writing.plot)
        require(
            not running.is_remote, "--plot needs the rows on this machine, so it does not go with --scheduler"
        )
    planned = plan(source, request)
    planned.check_output(writing.save)
    planned.check_output(writing.output)
    refuse_to_replace(writing.save)
    blank = blank_model(planned, modelling.degree, solving)
    check_listing(blank, writing, planned.by_names)

    with Spill() as spill:
        keeps_rows = is_york or writing.plot is not None
        summed = sum_rows(planned, blank, running, partial(keeper, spill) if keeps_rows else None)
        # Saved first, so that the pass is not lost to an option that the data turn out not to suit.
        if writing.save is not None:
            storage.save(summed.model, writing.save)
        result = summed.fits()
        if is_york:
            result = refit_each(result, summed.also.rows(), york.fit_york, running.threads, running.progress)
        result = listed(result, writing)
        if writing.plot is not None:
            draw(result, summed.also.rows(), writing.plot, running.threads)
    return keyed_as_asked(result, by)
