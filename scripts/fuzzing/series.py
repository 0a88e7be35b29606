"""Small well-formed series of awkward shapes, and the options and expressions that are tried on them."""

import numpy as np

EXTREMES = [np.nan, np.inf, 0, -0.0, 1e119, -1e119, 1e300, 5e-324, 1e17, -200]
NUMBERS = ["0", "1", "-1", ".5", "1e308", "1e-320", "9223372036854775807", "9" * 30, "x", "y"]
LEAVES = [*NUMBERS, "w", "time", "key", "`3`", "pi", "true", "'k1'", "''", "'0001-01-01'", "'09:30'"]
FUNCTIONS = "log exp sqrt abs floor ceil round missing year quarter week dayofyear weekday hour second date C"
OPERATORS = "+ - * / % ^ < <= == != and or in & |"


def expression(random, depth=0) -> str:
    if depth > 2 or random.random() < 0.3:
        return random.choice(LEAVES)
    left, right = expression(random, depth + 1), expression(random, depth + 1)
    joined = f"({left} {random.choice(OPERATORS.split())} {right})"
    called = f"{random.choice(FUNCTIONS.split())}({left})"
    others = [f"(not {left})", f"-{left}", f"max({left}, {right})", f"({left} in ({right}, 1))"]
    return random.choice([joined, joined, called, random.choice(others)])


def number(random, depth=0) -> str:
    """An expression whose parts suit one another, so that it gets as far as being worked out."""
    if depth > 2 or random.random() < 0.3:
        parts = [f"{random.choice(FUNCTIONS.split()[8:-2])}(time + {random.choice(NUMBERS)})"] * 3
        return random.choice([*"xywxyw", *NUMBERS, *parts, "(time - '2026-03')", "(time - date(time))"])
    left, right = number(random, depth + 1), number(random, depth + 1)
    joined = f"({left} {random.choice('+-*/%^')} {right})"
    called = f"{random.choice(FUNCTIONS.split()[:7])}({left})"
    return random.choice([joined, joined, called, f"min({left}, {right})", condition(random, depth + 1)])


def condition(random, depth=0) -> str:
    left, right = number(random, depth + 1), number(random, depth + 1)
    tests = [f"{left} {sign} {right}" for sign in ("<", "==", ">=")]
    tests += ["key in ('k1', '')", "'1' in key", "key > 'k1'", "time > '09:30'", "time < '9999-12-31'"]
    tests += [f"missing({left})", f"{left} in (0, 1)"]
    return f"({random.choice(['', 'not '])}{random.choice([' and ', ' or ']).join(random.sample(tests, 2))})"


def columns(random) -> dict[str, np.ndarray]:
    """Clocks that stand, jump and run back; values that step, spike and stick."""
    count = random.choice([1, 2, 3, 7, 17, 64, 65, 130, 130, 600, 2100])
    numbers = np.random.default_rng(random.getrandbits(32))
    pauses = np.ones(count) if random.random() < 0.6 else numbers.exponential(1, count)
    pauses *= random.choice([0, 1e-6, 1, 60, 60, 3600, 3600, 86400])
    y = numbers.normal(size=count) * random.choice([0, 1, 1, 1])
    y = random.choice([y, y.cumsum(), y.round(), y + np.arange(count)])
    for _ in range(random.choice([0, 0, 1, 3, 20])):
        pauses[random.randrange(count)] = random.choice([0, -1, -3600, 3600, 1e7, -1e8, 1e8])
        at = random.randrange(count)
        y[at : at + random.choice([1, 2, 5, count])] += random.choice([-50, 50, 1e9])
    seconds = random.choice([0, 1.77e9, 1.77e9]) + pauses.cumsum()
    if random.random() < 0.2:
        seconds = random.choice([seconds[::-1], numbers.permutation(seconds)])
    keys = numbers.integers(random.choice([1, 2, 5, count]), size=count)
    table = {
        "time": (seconds * 1e6).astype("i8").astype("M8[us]"),
        "key": np.array([f"k{key}" for key in random.choice([keys, np.sort(keys)])]),
        "x": random.choice([np.arange(count, dtype=float), numbers.normal(size=count), np.ones(count)]),
        "y": y * random.choice([1, 1, 1, 1e-150, 1e100]),
        "w": numbers.integers(random.choice([0, 1]), 4, count).astype(float),
    }
    for _ in range(random.choice([0, 0, 0, 1, 5])):
        table[random.choice("xyw")][random.randrange(count)] = random.choice(EXTREMES)
    return table


def lines(table: dict[str, np.ndarray]) -> list[str]:
    rows = zip(*(column.astype(str) for column in table.values()), strict=True)
    return [",".join(row) + "\n" for row in (table, *rows)]


def some(random, chance: float, **choices: list) -> dict:
    return {name: random.choice(values) for name, values in choices.items() if random.random() < chance}


def fit_options(random) -> dict:
    asked = {"x": random.choice(["time", "time", "time", "x", ["x", "w"], ["time", "C(key)"]]), "y": "y"}
    asked |= some(random, 0.4, by=["key", "key", ["key", "w"]])
    asked |= some(
        random,
        0.12,
        y=[["y", "w"]],
        weight=["w"],
        time=["time"],
        degree=[2, 3, 20],
        season=["day", ["day", "week"], "year", "7s"],
        absorb=["key", "w"],
        se=["classical", "serial", "hc1", "hc3", "hac"],
        method=["robust", "robust", "deming"],
    )
    return asked | some(random, 0.05, cluster=["key", "w"], ridge=[1e-9, 1], intercept=[False], per=["day"])


def span(random) -> dict:
    name = random.choice(["window", "half_life"])
    return {name: random.choice([1, 2, 3, 16, 100, 20_000, "1ms", "5s", "1h", "30d"])}


def watch_options(random) -> dict:
    asked = {"x": random.choice(["time", "time", "time", "x"]), "y": random.choice(["y", "y", ["y", "w"]])}
    asked |= some(random, 0.4, by=["key"]) | (span(random) if random.random() < 0.7 else {})
    asked |= some(random, 0.15, raw=[True], outliers=[0.1, 4], season=["day", "7s"], weight=["w"])
    return asked | some(random, 0.1, below=[0], above=[9], rate_above=[0], pair=["k0", "w"], where=["y > 0"])
