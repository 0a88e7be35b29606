"""The River and scikit-learn estimators. River's models only approach least squares, so few digits agree."""

import numpy as np
import pandas as pd
from river import linear_model, optim
from sklearn.linear_model import LinearRegression as BatchRegression

import streamfit
from benchmarks.harness import case


def table(size, features):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(size, features))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(features)])
    return frame, pd.Series(x @ rng.uniform(1, 2, features) + 0.01 * rng.normal(size=size))


@case
def river_predict_then_learn(bench):
    for features, size, must in ((1, 30_000, 20), (10, 10_000, 4), (30, 3000, 2), (100, 3000, 2)):
        frame, target = table(size, features)
        rows = list(zip(frame.to_dict("records"), target.tolist(), strict=True))

        def feed(model, rows=rows):
            for x, y in rows:
                model.predict_one(x)
                model.learn_one(x, y)
            return model.predict_one(dict.fromkeys(x, 1.0))

        peers = {
            "BayesianLinearRegression": (lambda: feed(linear_model.BayesianLinearRegression()), must),
            "SGD": (lambda: feed(linear_model.LinearRegression(optim.SGD(0.002))), 0),
        }
        for name, (peer, least) in peers.items():
            yield bench.race(
                f"River, predict then learn, {features} features",
                lambda: feed(streamfit.river.LinearRegression()),
                {name: peer},
                must=least,
                digits=2,
                per=size,
            )


@case
def river_learn_many(bench):
    for features, size in ((1, 1_000_000), (10, 200_000), (100, 20_000)):
        frame, target = table(bench.rows(size), features)

        def learn(model, frame=frame, target=target):
            model.learn_many(frame, target)
            return model.predict_one(dict.fromkeys(frame, 1.0))

        yield bench.race(
            f"River, learn_many, {len(frame):,} rows of {features} features",
            lambda: learn(streamfit.river.LinearRegression()),
            {"BayesianLinearRegression": lambda: learn(linear_model.BayesianLinearRegression())},
            must=0.6 if features == 1 else 0,
            digits=2,
        )


@case
def sklearn_fit(bench):
    for features, size in ((3, 1000), (1, 1_000_000), (10, 200_000), (100, 20_000)):
        x, y = (np.ascontiguousarray(values) for values in table(bench.rows(size), features))
        yield bench.race(
            f"scikit-learn, fit, {len(y):,} rows of {features} features",
            lambda x=x, y=y: streamfit.sklearn.LinearRegression().fit(x, y).coef_,
            {"LinearRegression": lambda x=x, y=y: BatchRegression().fit(x, y).coef_},
            digits=9,
        )
