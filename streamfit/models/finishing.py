"""From the sums that `fit` keeps to those that it solves, where the two differ.

Sums have a column for every level and wave, and a record for every absorbed level, so that any two merge.
A fit leaves out each first level and the waves that its rows cannot tell apart, and pools the records.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamfit._kernel.models.solve import Solution
from streamfit.errors import DataError
from streamfit.inference.design import Levels, design_of, in_order, level_term
from streamfit.inference.fit import Absorbed, Fit
from streamfit.inference.fit_table import FitTable
from streamfit.inference.linear.least_squares import NO_ERRORS, least_squares
from streamfit.inference.season import wave_of
from streamfit.inference.terms import ratio
from streamfit.keys import Keys, ListedKeys
from streamfit.limits import MAX_FEATURES
from streamfit.models.accumulator import Accumulator
from streamfit.models.groups import Groups
from streamfit.models.record_table import RecordTable
from streamfit.models.widening import widened
from streamfit.options.solving import Solving
from streamfit.time import SECOND

_LEAST_WAVE = 0.02  # the variance that a wave must have of its own; a whole one has 0.5


def owner_of(sums: Any) -> Accumulator:
    """The model that holds the settings."""
    owner: Accumulator = getattr(sums, "prototype", sums)
    return owner


def with_levels(sums: Any, more: Levels) -> Any:
    """The sums with a column for these levels too. The level "" only stands in until there is another."""
    owner = owner_of(sums)
    known = owner.provenance.levels
    both = zip(known, more, strict=True)
    levels = tuple((name, in_order({*ours, *theirs} - {""}) or ("",)) for (name, ours), (_, theirs) in both)
    if levels == known:
        return sums
    numeric = owner.names[: len(owner.names) - sum(len(ours) for _, ours in known)]
    if len(numeric) + len(_terms(levels)) > MAX_FEATURES:
        name = max(levels, key=lambda factor: len(factor[1]))[0]
        raise DataError(
            f"C({name}) has too many levels, as a fit has at most {MAX_FEATURES:,} terms. "
            f"--absorb {name} takes millions"
        )
    return _with_columns(sums, [*numeric, *_terms(levels)], levels)


def aligned(ours: Any, theirs: Any) -> tuple[Any, Any]:
    """Two models, ready to be merged although they have met different levels."""
    levels = [owner_of(model).provenance.levels for model in (ours, theirs)]
    if not levels[0] or [name for name, _ in levels[0]] != [name for name, _ in levels[1]]:
        return ours, theirs
    return with_levels(ours, levels[1]), with_levels(theirs, levels[0])


def finished(sums: Any, solving: Solving) -> Any:
    """The Fit or FitTable of an Accumulator, a RecordTable or Groups of accumulators."""
    owner = owner_of(sums)
    if isinstance(sums, Groups):
        keys = Keys(len(owner.provenance.by))
        if len(sums):
            keys.number(ListedKeys(sums).columns(range(len(sums))))
        sums = RecordTable.of(owner, keys, list(sums.values()))  # type: ignore[arg-type]
        sums.prototype.provenance = owner.provenance
    if owner.provenance.levels or owner.provenance.season:
        is_table = isinstance(sums, RecordTable)
        names, levels = _solvable(sums.pooled() if is_table else sums, solving)
        if is_table and owner.provenance.season and not owner.provenance.absorbed:
            names = _as_one_group_can_tell(sums, names, solving)
        sums = _with_columns(sums, names, levels)
    if isinstance(sums, Accumulator):
        return least_squares(sums, solving)
    sums.tidy()
    return _absorbed(sums, solving) if owner.provenance.absorbed else sums.fits(solving)


def _terms(levels: Levels, first: int = 0) -> list[str]:
    return [level_term(name, level) for name, known in levels for level in known[first:]]


def _with_columns(sums: Any, names: Sequence[str], levels: Levels) -> Any:
    owner = owner_of(sums)
    places = {name: place for place, name in enumerate(owner.names)}
    sources = [places.get(name, -1) for name in names]
    times = [source >= 0 and owner.times[source] for source in sources]
    result: Any
    if isinstance(sums, Groups):
        result = Groups(widened(owner, names, times, sources))
        result._members = {key: widened(model, names, times, sources) for key, model in sums.items()}
    elif isinstance(sums, RecordTable):
        result = sums.widened(names, times, sources)
    else:
        result = widened(sums, names, times, sources)
    owner_of(result).solving, owner_of(result).provenance = (
        owner.solving,
        replace(owner.provenance, levels=levels),
    )
    return result


def _solvable(pooled: Accumulator, solving: Solving) -> tuple[list[str], Levels]:
    """The columns to solve for, and the levels that some row has."""
    design = design_of(pooled.spec, pooled.times, pooled.provenance.levels)
    plain = least_squares(pooled, Solving(se="classical"))
    met = {name for name, (_, most) in zip(pooled.names, plain.ranges, strict=False) if most == 1}
    levels = [
        (name, [one for one in known if level_term(name, one) in met] or [""])
        for name, known in design.levels
    ]
    names = list(pooled.names[: len(design.numbers) + design.powers])
    if design.waves and pooled.n:
        first, last = plain.ranges[design.clock or 0]
        names += _distinct_waves(pooled, len(names), design.waves, (last - first) * design.unit * SECOND)
    else:
        names += design.waves
    if levels and not (solving.intercept and (names or any(len(known) > 1 for _, known in levels))):
        levels[0][1].insert(0, "")  # no level has to make way for an intercept
    kept = tuple((name, tuple(known)) for name, known in levels)
    return [*names, *_terms(kept, 1)], kept


def _as_one_group_can_tell(table: RecordTable, names: list[str], solving: Solving) -> list[str]:
    """Devices that report every few hours, each at its own minute, show more waves together than any alone.

    The group of median size stands for all. Which half of a harmonic it lacks depends on its minute, so both
    go, unless that would leave no cycle.
    """
    table.tidy()
    sizes = table.rows[: len(table.keys), 1]
    used = np.flatnonzero(sizes)
    if len(used) < 2:
        return names
    typical = table.prototype.blank()
    typical._restore(table.exported(int(used[np.argsort(sizes[used], kind="stable")[len(used) // 2]])))
    typical._expect(table.prototype.times, True)
    try:
        own = _solvable(typical, solving)[0]
    except DataError:
        return names
    waves = {name: wave for name in names if (wave := wave_of(name))}
    lacking = {(wave.season, wave.harmonic) for name, wave in waves.items() if name not in own}
    halves = [name for name, w in waves.items() if w.harmonic > 1 and (w.season, w.harmonic) in lacking]
    return [name for name in names if name not in waves or (name in own and name not in halves)]


def _distinct_waves(pooled: Accumulator, first: int, waves: Sequence[str], span: float) -> list[str]:
    """Coarse or patchy readings make a wave a copy of slower ones. Fitting it would only invent peaks."""
    solution = Solution(pooled, True, 0.0)
    rest = solution.cholesky()[first + 1 :, first + 1 : first + 1 + len(waves)] / math.sqrt(solution.weight)
    kept: dict[str, list[str]] = {}
    for place, (name, wave) in enumerate(zip(waves, map(wave_of, waves), strict=True)):
        assert wave
        if span < 0.9 * wave.period:
            raise DataError(
                f"the rows span less than one {wave.season}, so its cycle cannot be told from a trend"
            )
        own, known = rest[:, place].copy(), kept.setdefault(wave.season, [])
        if own @ own > _LEAST_WAVE and (
            wave.harmonic == 1 or 2 * sum(map(len, kept.values())) + 4 < pooled.n
        ):
            known.append(name)
            rest -= np.outer(own, own @ rest / (own @ own))
    for season in (season for season, known in kept.items() if not known):
        raise DataError(
            f"the rows are too far apart to show a cycle of {season}: leave out --season {season}"
        )
    return [name for name in waves if any(name in known for known in kept.values())]


def _absorbed(table: RecordTable, solving: Solving) -> Fit | FitTable:
    from streamfit._kernel.models.levels import absorb

    known = table.prototype.provenance
    place = len(known.by) - 1 - known.has_y_key
    provenance = replace(known, by=known.by[:place] + known.by[place + 1 :], absorbed=False)
    columns = table.keys.columns(np.arange(len(table.keys)))
    has_level = np.diff(columns.pop(place).offsets) > 0

    def fit_of(rows: Any) -> Fit:
        model = table.prototype._spawn()
        model.provenance, model.solving = provenance, replace(solving, se="classical")
        model._expect(table.prototype.times, True)
        levels = rows[has_level[rows] & (table.rows[rows, 1] > 0)]
        means, variation = absorb(model, table.rows, levels)
        missing = table.rows[rows, :2].sum() - model.n
        fit = least_squares(model, model.solving).refitted(missing=missing, solving=solving)
        return _without_intercepts(fit, known.by[place], Absorbed(levels, means), variation)

    if not columns:
        return fit_of(np.arange(len(table.keys)))
    keys = Keys(len(columns))
    owners = keys.number(columns)
    keys.types = [kind for at, kind in enumerate(table.keys.types) if at != place]
    runs = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners)))
    *fits, blank = map(fit_of, runs)
    return FitTable.of(keys, fits, blank)


def _without_intercepts(within: Fit, column: str, absorbed: Absorbed, variation: float) -> Fit:
    """`within` is the fit of the rows as if all levels had the same means."""
    from streamfit.inference.linear.basis import scaled_errors

    figures, count = within.figures, len(absorbed.rows)
    dof = within.dof - (count - 1)
    squares = within.mse * within.n
    fit = scaled_errors(within, within.dof / dof if dof > 0 else math.nan)
    noise = squares / dof if dof > 0 else math.nan
    unknown = [term.name for term in within.terms[1:] if math.isnan(term.estimate)]
    is_absorbed = unknown and within.n and not figures.vanishing_spread
    reason = f"constant within each {column}, or a combination of earlier columns"
    details = {**within.details, "absorb": column, "levels": count, "r2_within": within.r2}
    return fit.refitted(
        status=f"{', '.join(unknown)} cannot be estimated: {reason}" if is_absorbed else within.status,
        terms=within.subject.terms[1:],
        estimates=figures.estimates[1:],
        stderrs=fit.figures.stderrs[1:],
        rank=figures.rank - 1,
        dof=dof,
        noise=noise,
        residual_std=math.sqrt(noise),
        r2=1 - ratio(squares, variation),
        adj_r2=1 - ratio(noise * (within.n - 1), variation),
        details=details | ({"caveat": NO_ERRORS} if dof <= 0 and within.status == "ok" else {}),
        absorbed=absorbed,
    )
