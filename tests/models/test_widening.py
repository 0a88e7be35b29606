import numpy as np
import pytest

from streamfit import Accumulator, Decay, Window
from streamfit.models.widening import columns_in_use, widened

KINDS = {
    "all rows": Accumulator,
    "window of rows": lambda names: Window(30, names),
    "window of time": lambda names: Window("30s", names),
    "decay by rows": lambda names: Decay(10, names),
    "decay by time": lambda names: Decay("10s", names),
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("cut", [0, 1, 50, 51])
def test_a_widened_model_equals_one_that_had_zeros_all_along(kind, cut):
    """Time jumps at row 50, so at 51 the models with a duration hold a row back."""
    rng = np.random.default_rng(cut)
    x, y, t = rng.normal(5, 1, (70, 3)), rng.normal(size=70), np.arange(70.0)
    x[:cut, 1], t[50:], y[3] = 0, t[50:] + 200, np.nan
    whole, narrow = kind(["a", "b", "c"]), kind(["c", "a"])
    whole.update_many(x, y, t=t)
    narrow.update_many(x[:cut, [2, 0]], y[:cut], t=t[:cut])
    wide = widened(narrow, ["a", "b", "c"], [False] * 3, [1, -1, 0])
    wide.update_many(x[cut:], y[cut:], t=t[cut:])
    found, expected = wide.fit(), whole.fit()
    assert (found.n, found.missing, found.ranges) == (expected.n, 1, expected.ranges)
    for term, other in zip(found.terms, expected.terms, strict=True):
        assert (term.estimate, term.stderr) == pytest.approx((other.estimate, other.stderr), rel=1e-14)


def test_only_a_window_is_done_with_a_column():
    for model, expected in ((Window(2, 2), [True, False]), (Accumulator(2), [True, True])):
        model.update_many([[1, 1], [2, 0], [0, 0]], [1, 2, 3])
        assert columns_in_use(model) == expected
