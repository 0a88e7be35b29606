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
    "streamfit, `half_life=50`": LinearRegression(half_life=50),
    "streamfit, `window=100`": LinearRegression(window=100),
    "River `LinearRegression`, scaled": preprocessing.StandardScaler() | linear_model.LinearRegression(),
    "River `PARegressor`, scaled": preprocessing.StandardScaler() | linear_model.PARegressor(),
    "River `BayesianLinearRegression`": linear_model.BayesianLinearRegression(),
    "River `BayesianLinearRegression`, `smoothing=0.986`": linear_model.BayesianLinearRegression(smoothing=0.986),
}


def errors(model, data):
    for x, y in data:
        # River's models take only numbers, so all get times as days since the epoch.
        x = {key: days(value) if isinstance(value, datetime) else value for key, value in x.items()}
        yield abs(y - model.predict_one(x))
        model.learn_one(x, y)


def days(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86400


def main():
    print("| Model |", " | ".join(type(data).__name__ for data in DATA), "|")
    print("|---" * (len(DATA) + 1) + "|")
    for name, model in MODELS.items():
        runs = [list(errors(model.clone(), data)) for data in DATA]
        cells = [f"{np.mean(run):.3g} ({np.mean(run[WARM_UP:]):.3g})" for run in runs]
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
