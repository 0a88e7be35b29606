import json
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from streamfit import Accumulator, Decay, Window


def deming(x, y, error_ratio=1.0, model=None):
    model = Accumulator() if model is None else model
    model.update_many(x, y)
    return model.fit(method="deming", error_ratio=error_ratio)


def test_published_answers(reference):
    folder = reference / "errors-in-x"
    checked = 0
    for name, entry in json.loads((folder / "answers.json").read_text(), parse_float=Decimal).items():
        table = pd.read_csv(folder / name)
        for answer in entry.get("deming", []):
            fit = deming(
                table[entry["x"]], table[entry["y"]], 1 / float(answer["error_ratio_varx_over_vary"])
            )
            ours = {"slope": fit.slope, "intercept": fit.intercept}
            ours |= {
                "se_slope_analytical": fit.terms[1].stderr,
                "se_intercept_analytical": fit.terms[0].stderr,
            }
            for key in ours.keys() & answer.keys():
                last_digit = 10.0 ** Decimal(answer[key]).as_tuple().exponent
                assert ours[key] == pytest.approx(float(answer[key]), rel=1e-10, abs=last_digit / 2), (
                    name,
                    key,
                )
                checked += 1
    assert checked > 20


def test_orthogonal_regression_is_the_main_axis_in_any_model():
    x, y = [1, 2, 3, 4, 5], [2, 4, 5, 4, 5]
    for model in (Accumulator(), Window(5), Decay(1e15)):
        assert round(deming(x, y, model=model).slope, 6) == 0.720759


def test_a_vertical_or_undetermined_line_says_so():
    for x, y, word in (
        ([1, 1, 1], [1, 2, 3], "vertical"),
        ([0, 0, 1, 1], [0, 5, 0, 5], "vertical"),
        ([0, 0, 1, 1], [0, 1, 0, 1], "undetermined"),
    ):
        fit = deming(x, y)
        assert word in fit.status and math.isnan(fit.slope)
    assert deming([0, 0, 5, 5], [0, 1, 0, 1]).slope == 0


@pytest.mark.parametrize(("ratio", "noise"), [(1, 0.3), (4, 0.3), (0.25, 0.5)])
def test_intervals_cover_the_truth(ratio, noise):
    rng, hits = np.random.default_rng(0), np.zeros(2)
    for _ in range(1500):
        truth = rng.normal(3, 1, 60)
        fit = deming(
            truth + rng.normal(0, noise, 60), 1 + 2 * truth + rng.normal(0, noise * ratio**0.5, 60), ratio
        )
        hits += [term.low < value < term.high for term, value in zip(fit.terms, (1, 2), strict=True)]
    assert all(0.93 <= share <= 0.97 for share in hits / 1500), hits
