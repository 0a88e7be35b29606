import math

import numpy as np
import pytest

from streamfit import UsageError
from streamfit.expressions.formula import FUNCTIONS
from streamfit.inference.nonlinear.curve import curve_maker

X = np.array([0.3, 0.5, 0.9])


def linearised(model, start, x=X):
    curve = curve_maker(model, start, 1)[1]([x], x, x)
    with np.errstate(all="ignore"):
        return curve.linearise([x], curve.start, np.empty((curve.workspace_rows, len(x))))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-a^2*x", -4 * X),
        ("a**3^2 + x", 512 + X),
        ("a^-x", 2**-X),
        ("x/a/4 - 1 - 2", X / 8 - 3),
        ("y = a*[x + 1]", 2 * (X + 1)),
        ("a × e^(−x)", 2 * np.exp(-X)),
        ("a*Sin(pi*x) + .5e1", 2 * np.sin(math.pi * X) + 5),
        ("max(a*x, 1)", np.maximum(2 * X, 1)),
    ],
)
def test_reads_arithmetic_as_it_is_written(text, expected):
    assert linearised(text, "a=2")[0] == pytest.approx(expected, rel=1e-15)


def test_any_name_can_be_a_parameter():
    values = linearised("e*exp(-lambda*x) + τ", {"e": 2, "lambda": 3, "τ": 1})[0]
    assert values == pytest.approx(2 * np.exp(-3 * X) + 1, rel=1e-15)


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"abs", "sign", "cbrt", "min", "max", "pow"}))
def test_derivatives_equal_the_complex_step(name):
    shift = 1 if name.endswith("cosh") else 0
    expected = FUNCTIONS[name]((0.7 + 1e-40j) * X + shift).imag / 1e-40
    assert linearised(f"{name}(a*x + {shift})", "a=0.7")[1] == pytest.approx(expected, rel=1e-14)


def test_derivatives_of_the_other_functions():
    _, by_a, by_b, by_c, by_d = linearised(
        "abs(a - x) + cbrt(b*x) + min(c, x) + pow(d*x, d)", [0.6, 2, 0.4, 3]
    )
    assert by_a.tolist() == [1, 1, -1]
    assert by_b == pytest.approx(np.cbrt(2 * X) / 6, rel=1e-14)
    assert by_c.tolist() == [0, 1, 1]
    assert by_d == pytest.approx((3 * X) ** 3 * (np.log(3 * X) + 1), rel=1e-14)


@pytest.mark.parametrize("text", ["a*x^b", "(x/a)^b", "a*exp(-b/x)", "a/(1 + exp(b*(2000 - x)))"])
def test_zero_times_infinity_in_the_chain_rule_is_not_the_derivative(text):
    assert np.array(linearised(text, "a=2,b=0.5", np.zeros(1))).tolist() == [[0], [0], [0]]


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        ("__import__('os').getcwd()", "a=1", "makes no sense"),
        ("__import__(x)", "a=1", "not a function"),
        ("a*x.real", "a=1", "from 'x.real'"),
        ("(lambda: x)()", "a=1", "makes no sense"),
        ("a*x if x else 0", "a=1", "an operator"),
        ("2x + a", "a=1", "an operator"),
        ("a*(x + 1", "a=1", "at its end"),
        ("", "a=1", "a number, a name or a bracket"),
        ("a*exp", "a=1", "needs brackets"),
        ("(" * 200 + "a*x" + ")" * 200, "a=1", "nested"),
        ("a*x" + "+x" * 6000, "a=1", "longer than"),
        ("a*time + b", "a=1,b=1", "does not use x"),
        ("exponental", None, "exponential, power, logistic"),
        ("2*x", None, "from 1 to"),
        ("a*x + b", "a=1", "no starting value for b"),
        ("a*x", "a=1,c=2", "'c' has a starting value"),
        ("a*x", "a=one", "finite number"),
        ("a*x", "a=nan", "finite number"),
        ("a*x", "a=1,5", "has no ="),
        ("a*x", "a=1,a=2", "two starting values"),
    ],
)
def test_refuses_what_is_not_a_model(text, start, words):
    with pytest.raises(UsageError, match=words):
        curve_maker(text, start, 1)


def test_a_long_model_needs_no_recursion_and_little_memory():
    text = "a*x" + "".join(f"+sin(a*x+{i})" for i in range(600))
    assert linearised(text, "a=1")[1] == pytest.approx(X + sum(X * np.cos(X + i) for i in range(600)))


def test_a_function_of_plain_arithmetic_gets_exact_derivatives():
    by_tau = linearised(lambda x, a, tau: a * np.exp(-x / tau), [2, 3])[2]
    assert by_tau == pytest.approx(2 * X / 9 * np.exp(-X / 3), rel=1e-15)


def test_any_other_function_gets_differences():
    by_b = linearised(lambda x, b, unused=5: np.where(x > 0.4, math.exp(b) * x, 0), [2])[1]
    assert by_b == pytest.approx(np.where(X > 0.4, math.exp(2) * X, 0), rel=1e-9)


@pytest.mark.parametrize("function", [lambda x, a: a * (x - x[0]), lambda x, a: a * (x - np.mean(x))])
def test_refuses_a_function_that_looks_at_other_rows(function):
    with pytest.raises(UsageError, match="that row's x alone"):
        linearised(function, [1])
