"""What the arguments of a pdf are made of: parameters, observables, categories and formulas of them."""

import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, suggest
from templfit.base.jsontext import Document
from templfit.expression import CONSTANTS, Expression, parse, quote, replace_names


def _operator(sign: str, reflected: bool = False) -> Any:
    text = f"b {sign} a" if reflected else f"a {sign} b"
    return lambda self, other: formula(text, a=self, b=other)


class Term:
    """A formula of variables. Arithmetic on terms and numbers gives a term."""

    described_as = "a variable, a formula(...)"  # in messages about a wrong argument
    __array_ufunc__ = None  # A NumPy number defers to the operators below.

    def __init__(
        self, text: str, variables: Mapping[str, "Variable"], named: Mapping[str, Expression] | None = None
    ) -> None:
        self.text = text
        self.variables = variables  # also those behind the named formulas
        self.named = named or {}  # the named formulas that it may need, each after those that it uses

    @cached_property
    def expression(self) -> Expression:
        return parse(self.text).linked(self.named)

    @cached_property
    def observables(self) -> frozenset[str]:
        return frozenset(name for name, item in self.variables.items() if isinstance(item, Observable))

    @cached_property
    def name_alone(self) -> str | None:
        """The variable's name, if the term is nothing more."""
        first, *others = self.expression.steps
        return first[1] if first[0] == "name" and not others else None

    def spec(self) -> str | float:
        return self.text if self.variables else float(self.expression.evaluate({}))

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(_operator, "+-*/^")
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__ = (_operator(sign, True) for sign in "+-*/^")

    def __neg__(self) -> "Term":
        return formula("-a", a=self)

    def __repr__(self) -> str:
        return self.text


Argument = Term | float


class NamedTerm(Term):
    """A formula that others refer to by its name, so that it is stored and evaluated once."""

    def __init__(self, name: str, term: Term) -> None:
        super().__init__(term.text, term.variables, term.named)
        self.name = name


class Variable(Term):
    def __init__(self, name: str, **declaration: Any) -> None:
        if not isinstance(name, str) or not name or "`" in name:
            raise InputError(f"a variable's name must be text without backticks, not {name!r}")
        super().__init__(quote(name), {name: self})
        self.name = name
        self.declaration: Document = {"name": name, **{k: v for k, v in declaration.items() if v is not None}}


class Parameter(Variable):
    """A parameter of the fit. With ``sigma`` it has a Gaussian constraint around its initial value.

    ``setting`` takes the other keys of a measurement's parameters, such as ``constraint`` and ``label``.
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
        **setting: Any,
    ) -> None:
        self.value = _finite(value, f"the value of {name!r}")
        bounds = [None if end is None or abs(end) == math.inf else _finite(end, "a bound") for end in (low, high)]
        constraint = {} if sigma is None else {"constraint": "gaussian", "auxdata": [self.value], "sigmas": [sigma]}
        super().__init__(name, inits=[self.value], bounds=[bounds], fixed=fixed or None, **constraint | setting)


class Observable(Variable):
    """A quantity that each event has, within a finite range."""

    states: dict[str, int] | None = None

    def __init__(self, name: str, low: float, high: float, *, label: str | None = None, unit: str | None = None):
        self.low, self.high = (_finite(end, f"an end of the range of {name!r}") for end in (low, high))
        if not low < high:
            raise InputError(f"the range [{low:g}, {high:g}] of {name!r} is empty")
        super().__init__(name, range=[self.low, self.high], label=label, unit=unit)

    def measure(self, low: Any, high: Any) -> Any:
        """The length of a range, or the number of states in it."""
        return high - low

    def states_in(self, spans: Sequence[tuple[float, float]]) -> list[str]:
        return [state for state, code in (self.states or {}).items() if any(a < code < b for a, b in spans)]

    def spans(self, choice: Any) -> list[tuple[float, float]]:
        """Separate ranges in order, from one pair of ends or a list of pairs that may overlap."""
        try:
            pairs = np.array(choice, float).reshape(-1, 2).clip(self.low, self.high)
        except (TypeError, ValueError):
            raise InputError(f"a range of {self.name!r} is a pair of numbers, or a list of pairs") from None
        if not pairs.size or not (pairs[:, 0] < pairs[:, 1]).all():
            raise InputError(f"a range of {self.name!r} is empty, or outside [{self.low:g}, {self.high:g}]")
        merged: list[tuple[float, float]] = []
        for low, high in sorted(pairs.tolist()):
            joins = merged and low <= merged[-1][1]
            merged[len(merged) - bool(joins) :] = [(merged[-1][0], max(high, merged[-1][1])) if joins else (low, high)]
        return merged


class Category(Observable):
    """An observable with named states, each a whole number. A list of names is numbered from 0."""

    states: dict[str, int]

    def __init__(self, name: str, states: Mapping[str, int] | Sequence[str], *, label: str | None = None) -> None:
        self.states = dict(states) if isinstance(states, Mapping) else {state: k for k, state in enumerate(states)}
        self.codes: Array = np.unique(np.array(list(self.states.values()), float))
        if not 0 < len(self.codes) == len(states):
            raise InputError(f"the states of {name!r} need different names and numbers")
        self.low, self.high = self.codes[0] - 0.5, self.codes[-1] + 0.5
        Variable.__init__(self, name, states=self.states, label=label)

    def code(self, state: Any) -> int:
        if isinstance(state, str) and state in self.states:
            return self.states[state]
        if isinstance(state, str) or state not in self.states.values():
            raise InputError(f"{self.name!r} has no state {state!r}{suggest(str(state), self.states)}")
        return int(state)

    def measure(self, low: Any, high: Any) -> Any:
        return np.searchsorted(self.codes, high) - np.searchsorted(self.codes, low)

    def states_in(self, spans: Sequence[tuple[float, float]]) -> list[str]:
        return [state for state, code in (self.states or {}).items() if any(a < code < b for a, b in spans)]

    def spans(self, choice: Any) -> list[tuple[float, float]]:
        """From one state or a list of states."""
        listed = choice if isinstance(choice, list | tuple) else [choice]
        return super().spans([(self.code(state) - 0.5, self.code(state) + 0.5) for state in listed])


def _finite(value: Any, what: str) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    return float(value)


def as_term(argument: Any) -> Term:
    if isinstance(argument, str):
        raise InputError(f"the text {argument!r} is not an argument; write formula(text, variables...)")
    return argument if isinstance(argument, Term) else Term(repr(_finite(argument, "an argument")), {})


def gather(owners: Iterable[Any]) -> dict[str, Variable]:
    """The variables of terms or pdfs. One name is one variable."""
    variables: dict[str, Variable] = {}
    for owner in owners:
        for name, item in owner.variables.items():
            if variables.setdefault(name, item).declaration != item.declaration:
                raise InputError(f"two different variables are named {name!r}")
    return variables


def gather_formulas(parts: Iterable[Mapping[str, Expression]]) -> dict[str, Expression]:
    """The named formulas of several terms. One name is one formula."""
    formulas: dict[str, Expression] = {}
    for part in parts:
        for name in formulas.keys() & part.keys():
            if formulas[name] != part[name]:
                raise InputError(f"two different functions are named {name!r}")
        formulas.update(part)
    return formulas


def formula(text: str, /, *variables: Argument, **named: Argument) -> Term:
    """A formula such as "a0 + a1 * y". It names variables by their own names, by keywords, or as @0 or x[0]."""
    terms = {f"@{k}": as_term(item) for k, item in enumerate(variables)}
    known = {
        **{f"x[{key[1:]}]": term for key, term in terms.items()},
        **gather(terms.values()),
        **{term.name: term for term in terms.values() if isinstance(term, NamedTerm)},
        **terms,
        **{name: as_term(item) for name, item in named.items()},
    }
    used: dict[str, Term] = {}

    def written(name: str) -> str:
        if name not in known and name in CONSTANTS:
            return repr(CONSTANTS[name])
        if name not in known:
            raise InputError(f"the formula {text!r} uses {name!r}, which is not given{suggest(name, known)}")
        term = used[name] = known[name]
        if isinstance(term, NamedTerm):
            return quote(term.name)
        return term.text if len(parse(term.text).steps) == 1 else f"({term.text})"

    numbered = re.sub(r"@\d+", r"`\g<0>`", text)
    parse(numbered)
    whole = replace_names(numbered, written)
    referred = [{term.name: parse(term.text)} for term in used.values() if isinstance(term, NamedTerm)]
    return Term(whole, gather(used.values()), gather_formulas([*(term.named for term in used.values()), *referred]))
