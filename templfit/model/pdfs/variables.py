"""Parameters, observables and categories."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from templfit.base.arrays import Array, Plain
from templfit.base.caching import cached_property
from templfit.base.errors import InputError, shorten, suggest
from templfit.base.jsontext import JsonLike
from templfit.base.kinds import ANYTHING
from templfit.model.pdfs.terms import Names, Variable, finite

Span = tuple[float, float]
State = str | float
Listing = Annotated[ArrayLike, ANYTHING]  # What NumPy makes of it is checked where it is used.
Choice = ArrayLike | Sequence[State]  # a pair of ends or a list of pairs; of a category, a state or a list of states

INFINITE = 1e30  # An end of a range from this size on is infinite, as in RooFit.
_MARGIN = 0.05  # of the spread of the events: how far a window reaches beyond them
# Distances from 0 and from a finite end at which an infinite range is cut: densely where observables have their scales.
_DISTANCES = np.concatenate([4.0 ** np.arange(-20, 20), 32.0 ** np.arange(8, 20)])


class Parameter(Variable):
    """A parameter of the fit. With ``sigma`` it has a Gaussian constraint around its initial value.

    ``setting`` takes the other keys of a measurement's parameters, such as ``constraint`` and ``label``.

    >>> 2 * Parameter("mass", 125, 120, 130)
    2.0 * mass
    """

    def __init__(
        self,
        name: str,
        value: float = 0.0,
        low: float | None = None,
        high: float | None = None,
        *,
        fixed: bool = False,
        sigma: float | None = None,
        **setting: JsonLike,
    ) -> None:
        self.value = finite(value, f"the value of {name!r}")
        declaration: dict[str, JsonLike] = {
            "inits": [self.value],
            "bounds": [[_bound(low), _bound(high)]],
            "fixed": fixed or None,
        }
        if sigma is not None:
            declaration |= {"constraint": "gaussian", "auxdata": [self.value], "sigmas": [sigma]}
        super().__init__(name, declaration | setting)


def _bound(end: float | None) -> float | None:
    return None if end is None or abs(end) == math.inf else finite(end, "a bound")


class Observable(Variable):
    """A quantity that each event has, within a range. An end may be infinite if the pdfs have a finite integral.

    >>> Observable("m", 100, 160, unit="GeV").spans([(130, 200), (100, 120)])
    [(100.0, 120.0), (130.0, 160.0)]
    """

    states: dict[str, int] | None = None

    def __init__(self, name: str, low: float, high: float, *, label: str | None = None, unit: str | None = None):
        self.low = _end(low, name)
        self.high = _end(high, name)
        if not self.low < self.high:
            raise InputError(f"the range [{low:g}, {high:g}] of {name!r} is empty")
        self.label = label
        self.unit = unit
        super().__init__(name, {"range": [self.low, self.high], "label": label, "unit": unit})

    @cached_property
    def observables(self) -> Names:
        return Names([self.name])

    @property
    def is_unbounded(self) -> bool:
        return INFINITE in (-self.low, self.high)

    @cached_property
    def window(self) -> Span:
        """The part of the range that is probed and drawn. That is all of it, if it is finite."""
        return self._window_around(np.zeros(0))

    def _window_around(self, values: Array) -> Span:
        known = np.append(values, [self.low, self.high])
        known = known[(np.abs(known) < INFINITE) & (known >= self.low) & (known <= self.high)]
        first, last = (known.min(), known.max()) if known.size else (0.0, 0.0)
        margin = _MARGIN * (last - first) or max(abs(last), 1.0)
        return float(max(first - margin, self.low)), float(min(last + margin, self.high))

    def seen_at(self, values: ArrayLike) -> Self:
        """The same observable, with a window that holds these values."""
        if not self.is_unbounded:
            return self
        seen = copy.copy(self)
        vars(seen)["window"] = self._window_around(np.asarray(values, float))
        return seen

    def shown(self, spans: Sequence[Span]) -> list[Span]:
        """With the ends of the window in place of infinite ones. A span beyond the window is left out."""
        first, last = self.window
        ends = [(first if low == -INFINITE else low, last if high == INFINITE else high) for low, high in spans]
        return [(low, high) for low, high in ends if low < high] or [self.window]

    def first_edges(self, low: float, high: float, panels: int) -> Array:
        """Of a quadrature. They are even, but towards an infinite end the panels grow."""
        if not self.is_unbounded:
            return np.linspace(low, high, panels + 1)
        origins = np.array([0.0, *(end for end in (self.low, self.high) if abs(end) < INFINITE)])
        grown = origins[:, None] + np.concatenate([-_DISTANCES, [0], _DISTANCES])
        return np.unique(np.clip([low, high, *np.linspace(*self.window, panels + 1), *grown.ravel()], low, high))

    def measure(self, low: Plain, high: Plain) -> Plain:
        """The length of a range, or the number of states in it."""
        return high - low

    def states_in(self, spans: Sequence[Span]) -> list[str]:
        states = self.states or {}
        return [state for state, code in states.items() if any(low < code < high for low, high in spans)]

    def spans(self, choice: Choice) -> list[Span]:
        """Separate ranges in order, from one pair of ends or a list of pairs that may overlap."""
        try:
            pairs = np.array(choice, float).reshape(-1, 2).clip(self.low, self.high)
        except (TypeError, ValueError):
            raise InputError(f"a range of {self.name!r} is a pair of numbers, or a list of pairs") from None
        if not pairs.size or not (pairs[:, 0] < pairs[:, 1]).all():
            raise InputError(f"a range of {self.name!r} is empty, or outside [{self.low:g}, {self.high:g}]")
        return joined([(low, high) for low, high in pairs.tolist()])

    def numbers(self, values: ArrayLike) -> Array:
        """Some of its values as floats."""
        return as_floats(values, repr(self.name), self.states)


def _end(value: float, name: str) -> float:
    if value in (-math.inf, math.inf):
        return math.copysign(INFINITE, value)
    return min(max(finite(value, f"an end of the range of {name!r}"), -INFINITE), INFINITE)


def joined(spans: Sequence[Span]) -> list[Span]:
    """In order, with those that touch or overlap as one."""
    merged: list[Span] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return merged


class Category(Observable):
    """An observable with named states, each a whole number. A list of names is numbered from 0.

    >>> Category("region", ["search", "control"]).code("control")
    1
    """

    states: dict[str, int]

    def __init__(self, name: str, states: Mapping[str, int] | Sequence[str], *, label: str | None = None) -> None:
        self.states = dict(states) if isinstance(states, Mapping) else {state: k for k, state in enumerate(states)}
        self.codes: Array = np.unique(np.array(list(self.states.values()), float))
        if not 0 < len(self.codes) == len(states):
            raise InputError(f"the states of {name!r} need different names and numbers")
        self.low = self.codes[0] - 0.5
        self.high = self.codes[-1] + 0.5
        self.label = label
        self.unit = None
        Variable.__init__(self, name, {"states": self.states, "label": label})

    def code(self, state: object) -> int:
        """The number of a state, which is given by its name or number."""
        for name, code in self.states.items():
            if state in (name, code):
                return code
        raise InputError(f"{self.name!r} has no state {state!r}{suggest(str(state), self.states)}")

    def measure(self, low: Plain, high: Plain) -> Plain:
        count: Plain = self.codes.searchsorted(np.asarray(high)) - self.codes.searchsorted(np.asarray(low))
        return count

    def spans(self, choice: Choice) -> list[Span]:
        """From one state or a list of states."""
        codes = map(self.code, choice) if isinstance(choice, list | tuple) else [self.code(choice)]
        return super().spans([(code - 0.5, code + 0.5) for code in codes])


def number_or_state(text: str, states: Mapping[str, int] | None) -> float:
    word = text.strip().strip('"')
    return states[word] if states and word in states else float(word)


def as_floats(values: ArrayLike, what: str, states: Mapping[str, int] | None = None) -> Array:
    """A category's values may be given by the names of its states."""
    try:
        if np.iscomplexobj(values):
            raise ValueError("they are complex")
        if isinstance(values, np.ndarray) and np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if states and array.dtype.kind in "OUT":
            labels, inverse = np.unique(array.astype(str), return_inverse=True)
            codes = np.array([number_or_state(label, states) for label in labels.tolist()])
            array = codes[inverse].reshape(array.shape)
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        wanted = "numbers or states" if states else "numbers"
        raise InputError(f"{what} must hold {wanted}: {shorten(str(error))}") from None
