"""How often the default 95% intervals hold the truth. It prints the tables of docs/intervals.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import streamfit

REAL = Path(__file__).resolve().parents[2] / "shared" / "reference" / "real"


def fading(rng, n, rows):
    """Noise of variance 1 that forgets in so many rows."""
    keep = np.exp(-1 / rows)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=n), zi=[keep * rng.normal()])[0]


def walk(rng, n):
    return rng.normal(size=n).cumsum()


NOISES = {
    "Independent": lambda rng, n: rng.normal(size=n),
    "Independent, with heavy tails": lambda rng, n: rng.standard_t(3, n),
    "Fades in 2 rows": lambda rng, n: fading(rng, n, 2),
    "Fades in 3% of the span": lambda rng, n: fading(rng, n, 0.03 * n),
    "Fades in 10% of the span": lambda rng, n: fading(rng, n, 0.1 * n),
    "Fades in 2% of the span, under white noise": lambda rng, n: (
        fading(rng, n, 0.02 * n) + rng.normal(size=n)
    ),
    "Smooth: a moving mean of 5% of the span": lambda rng, n: np.convolve(
        rng.normal(size=n + n // 20 - 1), np.ones(n // 20), "valid"
    ),
    "Flicker": lambda rng, n: sum(fading(rng, n, rows) for rows in np.geomspace(0.5, n, 8)),
    "Random walk": walk,
    "Random walk, under white noise": lambda rng, n: 3 * walk(rng, n) / np.sqrt(n) + rng.normal(size=n),
    "A cycle that is not fitted": lambda rng, n: (
        np.sin(np.linspace(0, rng.uniform(30, 60), n) + rng.uniform(0, 7)) + 0.3 * rng.normal(size=n)
    ),
    "A rate that is a random walk": lambda rng, n: walk(rng, n).cumsum(),
}


def filled(model, x, y, **more):
    model.update_many(x, y, **more)
    return model


def plain(rng, t, noise):
    return filled(streamfit.Accumulator(time_unit="s"), t, noise)


def weighted(rng, t, noise):
    w = rng.uniform(0.2, 5, len(t))
    return filled(streamfit.Accumulator(time_unit="s"), t, noise + rng.normal(size=len(t)) / np.sqrt(w), w=w)


def gappy(rng, t, noise):
    kept = fading(rng, len(t), 30) > 0
    return plain(rng, t[kept], noise[kept])


def decayed(rng, t, noise):
    return filled(streamfit.Decay(f"{(t[-1] - t[0]) / 8:.0f}s", time_unit="s"), t, noise)


def beside(rows):
    return lambda rng, t, noise: filled(
        streamfit.Accumulator(2, time_unit="s"), np.c_[t, fading(rng, len(t), rows)], noise
    )


MODELS = {
    "With weights": weighted,
    "Half of the rows lost, in bursts": gappy,
    "`Decay`, over 8 half-lives": decayed,
    "A second x that is white": beside(0.01),
    "A second x that fades in 5 rows": beside(5),
    "A second x that fades in 100 rows": beside(100),
}


def cell(make, noise, n, draws):
    """Of the last term: the classical coverage, ours, and our median width over the least that would do."""
    rng, found = np.random.default_rng(n), []
    for _ in range(draws):
        step = rng.uniform(10, 20)
        model = make(rng, rng.uniform(1e9, 2e9) + step * np.arange(n), noise(rng, n))
        classical, ours = (model.fit(se=se).terms[-1] for se in ("classical", "auto"))
        unit = step if len(model.names) == 1 else 1
        found.append(
            [unit * abs(ours.estimate), *(unit * (term.high - term.estimate) for term in (classical, ours))]
        )
    error, classical, ours = np.array(found).T
    width = np.median(ours) / np.quantile(error, 0.95)
    return f"{np.mean(error <= classical):.0%} → {np.mean(error <= ours):.0%}, ×{width:.1f}"


def sensors():
    buoy = pd.read_csv(REAL / "ndbc_44013_realtime.txt", sep=r"\s+", skiprows=[1], na_values="MM")[::-1]
    air = pd.read_csv(REAL / "AirQualityUCI.csv", sep=";", decimal=",", na_values=["-200", "-200,0"])
    machine = pd.read_csv(REAL / "nab_machine_temperature_system_failure.csv")
    return {
        "A machine's temperature": machine["value"],
        "Air temperature, hourly": air["T"],
        "Humidity, hourly": air["AH"],
        "A gas sensor, hourly": air["PT08.S1(CO)"],
        "Air pressure at sea": buoy["PRES"],
        "Water temperature": buoy["WTMP"],
        "Wind speed": buoy["WSPD"],
    }


def forecast_cell(y, window):
    """Of the readings in the next window: the classical coverage, ours, and the ratio of interval scores."""
    t, totals = 1.6e9 + 300.0 * np.arange(len(y)), np.zeros((2, 2))
    starts = np.unique(np.linspace(0, len(y) - 2 * window, 200).astype(int))
    for start in starts:
        seen, later = slice(start, start + window), slice(start + window, start + 2 * window)
        model = plain(None, t[seen], y[seen])
        for place, se in enumerate(("classical", "auto")):
            low, high = model.fit(se=se).interval(t[later])
            miss = np.maximum(np.maximum(low - y[later], y[later] - high), 0)
            totals[place] += np.mean(miss < 1e-9) / len(starts), np.mean(high - low + 40 * miss)
    return f"{totals[0, 0]:.0%} → {totals[1, 0]:.0%}, {totals[1, 1] / totals[0, 1]:.2f}"


def table(head, rows):
    print(f"\n| {' | '.join(head)} |\n{'|---' * len(head)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws, sizes, windows = parser.parse_args().draws, (30, 100, 5000), (50, 200, 800)
    table(
        ["Noise", *(f"{n:,} rows" for n in sizes)],
        ([name, *(cell(plain, noise, n, draws) for n in sizes)] for name, noise in NOISES.items()),
    )
    kinds = ("Independent", "Fades in 2 rows", "Fades in 3% of the span", "Random walk")
    table(
        ["1,000 rows", *kinds],
        ([name, *(cell(make, NOISES[kind], 1000, draws) for kind in kinds)] for name, make in MODELS.items()),
    )
    series = {name: column.dropna().to_numpy(float) for name, column in sensors().items()}
    table(
        ["Sensor", *(f"{window} rows" for window in windows)],
        ([name, *(forecast_cell(y, window) for window in windows)] for name, y in series.items()),
    )


if __name__ == "__main__":
    main()
