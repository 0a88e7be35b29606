"""Prints the table in docs/estimators.md: errors on the regression data sets that ship inside River.

Each row is predicted and then learned. Nothing is tuned, and nothing is downloaded.
"""

from datetime import UTC, datetime

import numpy as np
from river import datasets, linear_model, preprocessing

from streamfit.river import LinearRegression

WARM_UP = 30
DATA = [
    datasets.AirlinePassengers(),
    datasets.ChickWeights(),
    datasets.SP500Stocks(),
    datasets.TrumpApproval(),
    datasets.WaterFlow(),
]
MODELS = {
    "streamfit": LinearRegression(),
    "streamfit, `l2=0`": LinearRegression(l2=0),
    "streamfit, `half_life=50`": LinearRegression(half_life=50),
    "streamfit, `window=100`": LinearRegression(window=100),
    "River `LinearRegression`, scaled": preprocessing.StandardScaler() | linear_model.LinearRegression(),
    "River `PARegressor`, scaled": preprocessing.StandardScaler() | linear_model.PARegressor(),
    "River `BayesianLinearRegression`": linear_model.BayesianLinearRegression(),
    "River `BayesianLinearRegression`, `smoothing=0.986`": linear_model.BayesianLinearRegression(
        smoothing=0.986
    ),
}


def errors(model, data):
    for x, y in data:
        # River's models take only numbers, so all get times as days since the epoch.
        x = {key: days(value) if isinstance(value, datetime) else value for key, value in x.items()}
        yield abs(y - model.predict_one(x))
        model.learn_one(x, y)


def days(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def cell(run, least):
    bold = "**" if np.mean(run) == least else ""
    return f"{bold}{np.mean(run):#.3g}{bold} ({np.mean(run[WARM_UP:]):#.3g})".replace(". ", " ").replace(
        ".)", ")"
    )


def main():
    print("| Model |", " | ".join(type(data).__name__ for data in DATA), "|")
    print("|---" * (len(DATA) + 1) + "|")
    runs = {name: [list(errors(model.clone(), data)) for data in DATA] for name, model in MODELS.items()}
    least = np.min([[np.mean(run) for run in row] for row in runs.values()], axis=0)
    for name, row in runs.items():
        print(f"| {name} |", " | ".join(map(cell, row, least)), "|")


if __name__ == "__main__":
    main()
