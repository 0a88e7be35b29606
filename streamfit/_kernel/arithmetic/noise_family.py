# cython: infer_types=True
"""A small family of noises, each weighed by its restricted likelihood on the blocks' mean residuals.

Each is white noise plus one kind of slow noise at one loudness. The kinds are three that fade at different
paces (Ornstein-Uhlenbeck), a random walk, a rate that is a random walk, and three that fade smoothly
(Matérn 3/2). All have a state of two numbers, so one Kalman filter runs them side by side in a vector.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double
from cython.cimports.libc.math import INFINITY, exp, log
from cython.cimports.libc.string import memset
from cython.cimports.streamfit._kernel.arithmetic.noise_family import (
    BEND,
    KINDS,
    LEVEL,
    LOUDNESSES,
    MOST_TRENDS,
    RATE,
    WALK,
    Family,
    Step,
)

# For each kind: how often it fades in `SLOWEST` of the span, its variance about a line, its prior weight.
SLOWEST = cython.declare(cython.const[double], 0.3)
PACE = cython.declare(cython.int[8], [15, 5, 2, 0, 0, 10, 3, 1])
SCATTER = cython.declare(double[8], [0.9, 0.77, 0.55, 1.0 / 15, 1.0 / 420, 0.78, 0.43, 0.13])
PRIOR = cython.declare(double[8], [1, 1, 1, 3.5, 1.5, 1, 1, 1])
# The slow part's variance about a line, over that of the white part in a block's mean.
LOUDNESS = cython.declare(double[6], [0, 0.1, 0.6, 4, 30, 1000])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _prepare(step: cython.pointer[Step], gap: double, extent: double, is_first: bint) -> cython.void:
    """`extent` is how long the block's rows last."""
    memset(step, 0, cython.sizeof(Step))
    powers = cython.declare(double[16])
    powers[1] = 0 if is_first else exp(-gap / SLOWEST)
    for k in range(2, 16):
        powers[k] = powers[k >> 1] * powers[k - (k >> 1)]
    for k in range(WALK):
        step.keep[k] = powers[PACE[k]]
        step.level[k] = 1 - step.keep[k] * step.keep[k]
        step.averaged[k] = 0.6 * extent / (2 * SLOWEST / PACE[k] + extent)
    step.keep[WALK], step.level[WALK], step.averaged[WALK] = 1, 0.25 if is_first else gap, extent / 6
    step.keep[BEND], step.carry[BEND], step.hold[BEND] = 1, gap, 1
    step.level[BEND], step.cross[BEND], step.rate[BEND] = gap * gap * gap / 3, gap * gap / 2, gap
    if is_first:
        step.level[BEND], step.rate[BEND] = 0.02, 0.3
    for k in range(BEND + 1, KINDS):
        x: double = gap * PACE[k] * (1 / SLOWEST)
        left: double = powers[PACE[k]]
        step.keep[k], step.carry[k], step.hold[k] = left, x * left, left
        step.level[k] = 1 - left * left * (1 + 2 * x * (1 + x))
        step.cross[k] = 1 - left * left * (1 + 2 * x)
        step.rate[k] = 2 * (1 - left * left)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _filter(family: cython.pointer[Family], which: Py_ssize_t, size: Py_ssize_t) -> cython.void:
    """Leaves the log likelihood in `chance`. `size` counts the trends and the residual."""
    loud = cython.declare(double[KINDS])
    level = cython.declare(double[KINDS])
    cross = cython.declare(double[KINDS])
    rate = cython.declare(double[KINDS])
    precision = cython.declare(double[KINDS])
    level_gain = cython.declare(double[KINDS])
    rate_gain = cython.declare(double[KINDS])
    product = cython.declare(double[KINDS])
    levels = cython.declare(double[8][9])
    rates = cython.declare(double[8][9])
    surprises = cython.declare(double[8][9])
    gram = cython.declare(double[8][81])
    memset(levels, 0, 8 * KINDS * size)
    memset(rates, 0, 8 * KINDS * size)
    memset(gram, 0, 8 * KINDS * size * size)
    for k in range(KINDS):
        loud[k], level[k], cross[k], rate[k], product[k] = LOUDNESS[which] / SCATTER[k], 0, 0, 0, 1
    for b in range(family.count):
        step: cython.pointer[Step] = cython.address(family.steps[b])
        white: double = family.white[b]
        for k in range(KINDS):
            moved: double = step.keep[k] * cross[k] + step.carry[k] * rate[k]
            own: double = step.keep[k] * (step.keep[k] * level[k] + step.carry[k] * cross[k])
            own += step.carry[k] * moved + loud[k] * step.level[k]
            shared: double = step.hold[k] * moved + loud[k] * step.cross[k]
            variance: double = own + white - loud[k] * step.averaged[k]
            precision[k] = 1 / variance
            product[k] *= variance
            level_gain[k], rate_gain[k] = own * precision[k], shared * precision[k]
            level[k], cross[k] = own - own * level_gain[k], shared - shared * level_gain[k]
            rate[k] = step.hold[k] * step.hold[k] * rate[k] + loud[k] * step.rate[k] - shared * rate_gain[k]
        for i in range(size):
            value: double = family.columns[i][b]
            for k in range(KINDS):
                expected: double = step.keep[k] * levels[i][k] + step.carry[k] * rates[i][k]
                surprises[i][k] = value - expected
                levels[i][k] = expected + level_gain[k] * surprises[i][k]
                rates[i][k] = step.hold[k] * rates[i][k] + rate_gain[k] * surprises[i][k]
            for j in range(i + 1):
                for k in range(KINDS):
                    gram[i * size + j][k] += surprises[i][k] * surprises[j][k] * precision[k]
    for j in range(size - 1):  # takes out the trends
        for k in range(KINDS):
            product[k] *= gram[j * size + j][k]
            precision[k] = 1 / gram[j * size + j][k]
        for i in range(j + 1, size):
            for other in range(j + 1, i + 1):
                for k in range(KINDS):
                    gram[i * size + other][k] -= (
                        gram[i * size + j][k] * gram[other * size + j][k] * precision[k]
                    )
    for k in range(KINDS):
        family.quiet[which][k] = gram[size * size - 1][k] / family.freedom
        family.loud[which][k] = family.quiet[which][k] * loud[k]
        family.chance[which][k] = (
            -(log(product[k]) + (family.count - size + 1) * log(family.quiet[which][k])) / 2
        )


def weigh(family: cython.pointer[Family]) -> cython.void:
    """Over the roots of `white`, the trends must be orthonormal and the residual orthogonal to them."""
    product: double = 1
    squares: double = 0
    for b in range(family.count):
        before: double = family.time[b] - family.time[b - 1] if b else 1
        after: double = family.time[b + 1] - family.time[b] if b + 1 < family.count else 1
        extent: double = min(before, after) * (1 - 1 / (family.rows[b] * family.rows[b]))
        _prepare(cython.address(family.steps[b]), before if b else 0, extent, b == 0)
        product *= family.white[b]
        squares += family.columns[family.trends][b] * family.columns[family.trends][b] / family.white[b]
    best: double = -(log(product) + (family.count - family.trends) * log(squares / family.freedom)) / 2
    for k in range(KINDS):
        family.chance[0][k], family.quiet[0][k], family.loud[0][k] = best, squares / family.freedom, 0
    for which in range(1, LOUDNESSES):
        if family.trends == 2:  # unrolled for a line
            _filter(family, which, 3)
        else:
            _filter(family, which, min(family.trends, MOST_TRENDS) + 1)
        for k in range(KINDS):
            best = family.chance[which][k] if family.chance[which][k] > best else best
    for which in range(LOUDNESSES):
        for k in range(KINDS):
            behind: double = family.chance[which][k] - best
            if behind > -INFINITY:
                family.chance[which][k] = PRIOR[k] * exp(behind)
            else:
                family.chance[which][k] = family.quiet[which][k] = family.loud[which][k] = 0


def covariances(
    family: cython.pointer[Family],
    a: p_double,
    a_end: cython.int,
    b: p_double,
    b_end: cython.int,
    result: p_double,
) -> cython.void:
    """For each kind, that of two sums of the blocks' slow noise, with the factors `a` and `b`."""
    # What each sum takes of the state at the present block, going backwards
    a_level = cython.declare(double[KINDS])
    a_rate = cython.declare(double[KINDS])
    b_level = cython.declare(double[KINDS])
    b_rate = cython.declare(double[KINDS])
    a_total = cython.declare(double[KINDS])
    b_total = cython.declare(double[KINDS])
    total = cython.declare(double[KINDS])
    for k in range(KINDS):
        lasts: bint = k in (WALK, BEND)
        a_level[k], a_rate[k] = a_end == LEVEL and lasts, a_end == RATE and k == BEND
        b_level[k], b_rate[k] = b_end == LEVEL and lasts, b_end == RATE and k == BEND
        a_total[k] = b_total[k] = total[k] = 0
    # A walk has no level of its own. It is counted from its mean, and that is given a variance.
    a_total[WALK], b_total[WALK] = a_level[WALK], b_level[WALK]
    for index in range(family.count):
        a_total[WALK] += a[index]
        b_total[WALK] += b[index]
    total[WALK] = a_total[WALK] * b_total[WALK] / 12
    for index in range(family.count - 1, -1, -1):
        step: cython.pointer[Step] = cython.address(family.steps[index])
        a_given, b_given, share = a[index], b[index], family.share[index]
        for k in range(KINDS):
            a_own: double = a_given - a_total[k] * share
            b_own: double = b_given - b_total[k] * share
            a_now: double = a_level[k] + a_own
            b_now: double = b_level[k] + b_own
            total[k] += (
                a_now * (step.level[k] * b_now + step.cross[k] * b_rate[k])
                + a_rate[k] * (step.cross[k] * b_now + step.rate[k] * b_rate[k])
                - a_own * b_own * step.averaged[k]
            )
            a_level[k], a_rate[k] = step.keep[k] * a_now, step.carry[k] * a_now + step.hold[k] * a_rate[k]
            b_level[k], b_rate[k] = step.keep[k] * b_now, step.carry[k] * b_now + step.hold[k] * b_rate[k]
    for k in range(KINDS):
        result[k] = total[k]
