"""A coefficient and what Student's t says of it. A figure is a number, or an array for many fits."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from streamfit._kernel.arithmetic.student import f_tail, f_tails, t_beyond
from streamfit.errors import NoSuchTermError
from streamfit.frames import Framed

_t_beyond = lru_cache(maxsize=4096)(t_beyond)
FIGURES = ("estimate", "stderr", "t", "p", "low", "high")


def critical_t(dof: Any, level: float) -> Any:
    """How many standard errors an interval reaches to each side."""
    if not isinstance(dof, np.ndarray):
        return _t_beyond(dof, 1 - level)
    distinct, places = np.unique(dof, return_inverse=True)
    return np.array([_t_beyond(one, 1 - level) for one in distinct.tolist()])[places]


def p_of_f(terms: Any, dof: Any, f: Any) -> Any:
    if isinstance(f, np.ndarray):
        return f_tails(*np.broadcast_arrays(np.asarray(terms, float), dof, f))
    return f_tail(terms, dof, f)


def ratio(top: Any, bottom: Any) -> Any:
    """Division as IEEE defines it: infinite or NaN instead of an exception."""
    if isinstance(bottom, np.ndarray):
        with np.errstate(all="ignore"):
            return top / bottom
    return top / bottom if bottom else top * math.inf


@dataclass(frozen=True, slots=True)
class Term:
    name: str
    estimate: float
    stderr: float
    dof: float
    reach: float
    """The standard errors from the estimate to each end of its interval."""

    @property
    def t(self) -> float:
        t: float = ratio(self.estimate, self.stderr)
        return t

    @property
    def p(self) -> float:
        """The chance of an estimate this far from zero if the true value were zero."""
        p: float = p_of_f(1, self.dof, self.t * self.t)
        return p

    @property
    def low(self) -> float:
        return self.estimate - self.reach * self.stderr

    @property
    def high(self) -> float:
        return self.estimate + self.reach * self.stderr


class Terms(tuple[Term, ...], Framed):
    """The terms in order, the intercept first if there is one. A name finds one too."""

    def __getitem__(self, place: Any) -> Any:
        if not isinstance(place, str):
            return super().__getitem__(place)
        for term in self:
            if term.name == place:
                return term
        raise NoSuchTermError(f"there is no term {place!r}. The terms are {', '.join(t.name for t in self)}")

    def _columns(self) -> dict[str, Any]:
        from streamfit.texts import Texts

        figures = {name: np.array([getattr(term, name) for term in self]) for name in FIGURES}
        return {"name": Texts.of(term.name for term in self), **figures}
