"""The models that forget: all at once, or by degrees."""

from collections.abc import Sequence

from streamfit._kernel.models.decay import Fading
from streamfit._kernel.models.window import Sliding
from streamfit.errors import UsageError
from streamfit.models.methods import ModelBase
from streamfit.options.spec import Spec, feature_names
from streamfit.time import Span, parse_span


class Window(Sliding, ModelBase):
    """The fit of the last so many rows, or of the rows less than a duration older than the latest.

    >>> window = Window(2)
    >>> window.update_many([0, 1, 2], [1e30, 5, 7])
    >>> window.slope
    2.0
    """

    __slots__ = ()

    def __init__(
        self,
        span: Span,
        features: int | Sequence[str] = 1,
        degree: int = 1,
        *,
        target: str = "y",
        time_unit: str | None = None,
        se: str | None = None,
    ) -> None:
        size, timed = parse_span(span)
        if size % 1:
            raise UsageError(
                f'a window holds a whole number of rows, not {span}; a duration has a unit, as in "{span}s"'
            )
        self._configure(Spec(feature_names(features), degree, target, time_unit, size, timed), se)


class Decay(Fading, ModelBase):
    """A fit in which a row's weight halves with each half-life: so many rows, or a duration.

    >>> decay = Decay("5s")
    >>> decay.update_many([0, 5, 15], [1, 0, 0])
    >>> decay.slope == -13 / 345
    True
    """

    __slots__ = ()

    def __init__(
        self,
        half_life: Span,
        features: int | Sequence[str] = 1,
        degree: int = 1,
        *,
        target: str = "y",
        time_unit: str | None = None,
        se: str | None = None,
    ) -> None:
        self._configure(Spec(feature_names(features), degree, target, time_unit, *parse_span(half_life)), se)
