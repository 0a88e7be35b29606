"""One model for each key."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, MutableMapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self, Unpack

import numpy as np

from streamfit._kernel.models.groups import fill_slots, number_keys, route
from streamfit.arrays import as_column, rows_of, sized
from streamfit.batch import Batch
from streamfit.errors import KindError, StateError, UsageError
from streamfit.inference.fit_table import FitTable
from streamfit.inference.linear.least_squares import least_squares
from streamfit.keys import ListedKeys
from streamfit.limits import MAX_GROUPS
from streamfit.models.accumulator import Accumulator
from streamfit.models.group_keys import listed, loosely, spelled, unhashable
from streamfit.models.methods import ModelBase, reduced
from streamfit.models.record_table import check_group_count, solve_models
from streamfit.options.base import with_keywords
from streamfit.options.provenance import Provenance
from streamfit.options.solving import Solving, SolvingKeywords
from streamfit.time import Span, parse_span


class Groups(MutableMapping[Any, ModelBase]):
    """A mapping from each key to a model of its own, with the settings of `prototype`.

    Past `max_keys`, the key that has gone longest without a row is evicted. So is a key without a row
    for `idle`: so many rows of other keys, or a duration on the rows' own time.

    >>> groups = Groups()
    >>> groups.update_many(["a", "b", "a"], [0, 0, 1], [1, 5, 3])
    >>> groups["a"].slope
    2.0
    """

    def __init__(
        self, prototype: ModelBase | None = None, max_keys: int | None = None, idle: "Span | None" = None
    ) -> None:
        if not isinstance(prototype, ModelBase | None):
            raise KindError("Groups takes a model to copy for each key, such as Window(100)")
        if max_keys is not None and not (isinstance(max_keys, Real) and 1 <= max_keys <= MAX_GROUPS):
            raise UsageError(f"max_keys must be from 1 to {MAX_GROUPS:,}, not {max_keys}")
        self.prototype = Accumulator() if prototype is None else prototype.blank()
        self.max_keys = max_keys
        self.idle = None if idle is None else parse_span(idle)
        self.evicted = 0
        self._members: dict[Any, ModelBase] = {}
        self._seen: OrderedDict[Any, float] = OrderedDict()  # the stalest first
        self._recent: list[float] = []
        self._spellings: dict[Any, Any] = {}
        self._clock = -math.inf
        self._keys: Sequence[Hashable] = ()
        self._slots: list[ModelBase | None] = []
        self._lock = threading.RLock()

    @property
    def solving(self) -> Solving:
        return self.prototype.solving  # type: ignore[no-any-return]

    @property
    def provenance(self) -> Provenance:
        return self.prototype.provenance  # type: ignore[no-any-return]

    @provenance.setter
    def provenance(self, provenance: Provenance) -> None:
        self.prototype.provenance = provenance

    @property
    def n(self) -> int:
        return sum(model.n for model in list(self._members.values()))

    @property
    def missing(self) -> int:
        return sum(model.missing for model in list(self._members.values()))

    def update(self, key: Hashable, x: Any, y: Any, w: Any = 1.0, t: Any = None) -> None:  # type: ignore[override]
        """Adds one row to the key's model."""
        with self._lock:
            try:
                model = self._members.get(key)
            except TypeError:
                raise unhashable(key) from None
            if model is None:
                model = self._members.get(key := self._own(key))
            if model is None:
                self._check_size(len(self._members) + 1)
                model = self.prototype._spawn()
            moment = self._moment(x if t is None else t) if self.idle and self.idle[1] else math.nan
            if type(x) is not list and hasattr(x, "__len__"):
                x = self.prototype._by_label(x) or x
            model.update(x, y, w, t)
            self._members[key] = model
            if self.max_keys or self.idle:
                self._touch(key, moment)

    def update_many(self, keys: Any, xs: Any, ys: Any, w: Any = None, t: Any = None) -> None:
        """Adds rows from arrays, lists or Series; `keys` has the key of each."""
        arrays, keys = self.prototype._arrays(xs, ys, w, t), sized(keys)
        if len(keys) != arrays.size:
            raise UsageError(f"keys has {len(keys)} rows and y has {arrays.size}")
        for batch in arrays.batches(0, arrays.size) if arrays.size > arrays.step else ():
            self.prototype.hold(batch).check()
        codes: dict[Hashable, int] = {}
        starts, numbered = range(0, arrays.size, arrays.step), []
        for start in starts:  # all of them first, since a call that raises must change nothing
            stretch = listed(rows_of(keys, start, start + arrays.step))
            try:
                numbered.append(number_keys(stretch, codes))
            except TypeError:
                raise unhashable(
                    next((key for key in stretch if not isinstance(key, Hashable)), stretch[0])
                ) from None
        owns = list(map(self._own, codes))
        for start, numbers in zip(starts, numbered, strict=True):
            self.add(arrays.batch(start, start + arrays.step)._replace(codes=numbers, keys=owns))

    def _own(self, key: Any) -> Any:
        """The key as it is kept. All NaNs are one, and a file's keys are text, so 7 is "7" there."""
        if key in self._members:
            return key
        if isinstance(key, np.datetime64) and not isinstance(key.item(), int):
            key = key.item()  # as `listed` gives it
        if not self.provenance.by:
            return math.nan if isinstance(key, float) and key != key else key
        if all(isinstance(part, str) for part in (key if isinstance(key, tuple) else (key,))):
            return key
        return self._as_spelled(key)

    def _as_spelled(self, key: Any) -> Any:
        if key in self._members:
            return key
        if not self._spellings:
            self._spellings = {loosely(known): known for known in self._members}
        return self._spellings.get(loosely(key), spelled(key))

    def add(self, batch: Batch, skip_bad: bool = False, exclusive: bool = False) -> int:
        """Adds each row to its group, and tells how many bad ones it skipped.

        `exclusive` promises that no other thread is using the groups, so the GIL can be released.
        """
        with self._lock:
            if (self.max_keys or self.idle) and batch.codes is not None:
                return self._add_evicting(batch, skip_bad)
            return route(*self._prepare(batch, skip_bad), exclusive)

    def _prepare(self, batch: Batch, skip_bad: bool) -> tuple[Any, Any, list[Any]]:
        rows = self.prototype.hold(batch)
        if not skip_bad:
            rows.check()
        if batch.codes is None:
            raise UsageError("the rows have no groups")
        if batch.keys is not self._keys:
            self._keys, self._slots = batch.keys, []
        codes = np.ascontiguousarray(batch.codes)
        fill_slots(self._slots, codes, batch.keys, self._members, self.prototype)
        self._check_size(len(self._members))
        return rows, codes, self._slots

    def _add_evicting(self, batch: Batch, skip_bad: bool) -> int:
        """Row by row, since each may evict the key of a later one."""
        rows = self.prototype.hold(batch)
        if not skip_bad:
            rows.check()
        moments = np.full(batch.size, math.nan)
        if self.idle and self.idle[1]:
            moments = self.prototype._as_times(batch.t or batch.x[0]).values
        refused = 0
        for index, code in enumerate(np.asarray(batch.codes).tolist()):
            key = batch.keys[code]
            if key not in self._members:
                self._members[key] = self.prototype._spawn()
            refused += self._members[key]._take(rows, index)
            self._touch(key, float(moments[index]))
        return refused

    def _check_size(self, size: int) -> None:
        if not self.max_keys:
            check_group_count(size)

    def _moment(self, t: Any) -> float:
        return float(self.prototype._as_times(as_column([t])).values[0])

    def _touch(self, key: Hashable, moment: float) -> None:
        if not (self.idle and self.idle[1]):
            self._clock = max(self._clock, 0) + 1
        elif math.isfinite(moment):
            # The earliest of the last three times, so that one wild timestamp evicts nobody.
            self._recent = [*self._recent[-2:], moment]
            self._clock = max(self._clock, min(self._recent))
        self._seen[key] = max(self._clock, moment) if math.isfinite(moment) else self._clock
        self._seen.move_to_end(key)
        self._evict()

    def _evict(self) -> None:
        while self._seen:
            key, seen = next(iter(self._seen.items()))
            if seen > self._clock and seen not in self._recent:  # a wild time must not hold up all behind it
                self._seen[key] = seen = self._clock
            is_idle = self.idle is not None and self._clock - seen > self.idle[0]
            if not is_idle and len(self._members) <= (self.max_keys or MAX_GROUPS):
                break
            del self[key]
            self.evicted += 1

    def advance(self, t: Any) -> None:
        """Lets time pass without a new row: for every model with a duration, and for `idle`."""
        with self._lock:
            for model in self._members.values() if self.prototype.spec.timed else ():
                model.advance(t)  # type: ignore[attr-defined]
            if self.idle and self.idle[1]:
                self._clock = max(self._clock, self._moment(t))
                self._evict()

    def blank(self) -> Self:
        groups = type(self)(self.prototype, self.max_keys)
        groups.idle = self.idle
        return groups

    def copy(self) -> Self:
        rebuild, arguments = reduced(self)
        twin: Self = rebuild(*arguments)
        return twin

    def merge(self, other: Self) -> None:
        """Merges key by key. The other stays as it is."""
        self.absorb(other.copy() if isinstance(other, Groups) else other)

    def absorb(self, other: Self) -> None:
        """Merges by taking the other's models, which is quicker. The other must not be used again."""
        if not isinstance(other, Groups):
            raise StateError(f"cannot merge {type(other).__name__} into Groups")
        with self._lock:
            self.prototype._check_mergeable(other.prototype)
            provenance = self.provenance.merged(other.provenance)
            if provenance.by:
                named, rest = (self, other) if self.provenance.by else (other, self)
                named._spellings.clear()
                if not rest._members.keys() <= named._members.keys():
                    rest._rename(named._as_spelled)
            shared = [
                (self._members[key], other._members[key]) for key in other._members if key in self._members
            ]
            for ours, theirs in shared:
                if ours.times != theirs.times:
                    ours._check_mergeable(theirs)
            self._check_size(len(self) + len(other) - len(shared))
            for ours, theirs in shared:
                ours._absorb(theirs)
            for key, model in other._members.items():
                self._members.setdefault(key, model).solving = self.solving
            if not self.prototype._settled and any(other.prototype.times):
                self.prototype._expect(other.prototype.times)
            self.provenance = provenance
            self.evicted += other.evicted
            if self.max_keys or self.idle:
                self._clock = max(self._clock, other._clock)
                for key in other._members:
                    self._seen[key] = max(self._seen.get(key, -math.inf), other._seen.get(key, self._clock))
                self._seen = OrderedDict(sorted(self._seen.items(), key=lambda item: item[1]))
                self._evict()

    def _rename(self, own: Callable[[Any], Any]) -> None:
        members: dict[Any, ModelBase] = {}
        for key, model in self._members.items():
            if (first := members.setdefault(own(key), model)) is not model:
                first._absorb(model)
        self._members, self._keys = members, ()
        self._seen = OrderedDict((own(key), seen) for key, seen in self._seen.items())

    @with_keywords(Solving)
    def fits(self, **choices: Unpack[SolvingKeywords]) -> FitTable:
        """Each key's fit as it is now. A group that cannot be fitted has the reason as its status."""
        solving = self.solving.changed(**choices)
        with self._lock:
            if self.provenance.needs_finishing:
                from streamfit.models.finishing import finished

                return finished(self, solving)  # type: ignore[no-any-return]
            keys, models, like = (
                ListedKeys(self._members),
                list(self._members.values()),
                self.prototype.blank(),
            )
            like.provenance = self.provenance
            kinds = {(model.spec, model.times) for model in models}
            if kinds == {(like.spec, models[0].times if models else None)}:
                if not like._settled:
                    like._expect(models[0].times)
                return solve_models(models, like, solving).table(keys)
            fits = [least_squares(model, solving) for model in models]
        table = FitTable.of(keys, fits, least_squares(like, solving))
        return replace(table, subject=table.subject._replace(provenance=self.provenance))

    def __add__(self, other: Self) -> Self:
        total = self.copy()
        total.merge(other)
        return total

    def __getitem__(self, key: Hashable) -> ModelBase:
        return self._members[self._own(key)]

    def __setitem__(self, key: Hashable, model: ModelBase) -> None:
        ours, theirs = self.prototype.spec, getattr(model, "spec", None)
        if (
            type(model) is not type(self.prototype)
            or theirs is None
            or (len(ours.names), ours.degree, ours.span) != (len(theirs.names), theirs.degree, theirs.span)
        ):
            raise KindError("a group's model must be like the prototype")
        with self._lock:
            key = self._own(key)
            self._members[key], self._keys = model, ()
            if self.max_keys or self.idle:
                self._touch(key, math.nan)

    def __delitem__(self, key: Hashable) -> None:
        with self._lock:
            del self._members[key := self._own(key)]
            self._seen.pop(key, None)
            self._keys = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    def __repr__(self) -> str:
        return f"<Groups of {type(self.prototype).__name__}: {len(self)} keys>"
