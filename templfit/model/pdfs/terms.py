"""The functions of the graph: variables, and formulas of other terms. They are the arguments of pdfs."""

import hashlib
import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from templfit.base.caching import cached_property
from templfit.base.errors import InputError, shorten, suggest
from templfit.base.jsontext import JsonLike
from templfit.expression import CONSTANTS, Expression, parse, quote, replace_names
from templfit.expression.complex_numbers import Complex, complex_value, is_complex_text
from templfit.expression.grammar import written_out
from templfit.model.pdfs.graph import inputs_first, used_twice

Names = frozenset[str]

GENERATED = "formula_"  # A formula without a name is known by this and a hash.
_DIGITS = 12  # of the hash
_DEEPEST_IN_PLACE = 24  # brackets; the formula around it keeps the rest of what the grammar allows
_TO_REAL = "take its abs, norm, real or imag"


def _operator(text: str) -> Callable[["Term", "Argument"], "Term"]:
    def operate(term: "Term", other: object) -> Any:
        if isinstance(other, Complex | complex):
            return amplitude(text, term=term, other=other)
        return formula(text, term=term, other=other)

    return operate


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """A formula of other terms. Arithmetic on terms and numbers gives a term.

    ``text`` refers to each of the ``inputs`` by its ``reference``. In a workspace a term is its text alone, since what
    a name stands for depends on the channel.
    """

    text: str
    inputs: tuple["Term", ...] = ()
    name: str | None = None

    described_as = "a variable, a formula(...)"  # in messages about a wrong argument
    __array_ufunc__ = None  # A NumPy number defers to the operators below.

    def __post_init__(self) -> None:
        # Now and not on demand, so that no chain of terms needs recursion.
        _ = self.variables, self.observables

    @cached_property
    def variables(self) -> Mapping[str, "Variable"]:
        """All that it depends on, also through its inputs."""
        return merged_variables(item.variables for item in self.inputs)

    @cached_property
    def observables(self) -> Names:
        return Names().union(*(item.observables for item in self.inputs))

    @cached_property
    def reference(self) -> str:
        """Its name, or else one that only the same formula has."""
        return self.name or f"{GENERATED}{hashlib.sha256(self.text.encode()).hexdigest()[:_DIGITS]}"

    @cached_property
    def formula(self) -> Expression:
        """In terms of its inputs."""
        return parse(self.text)

    @cached_property
    def expression(self) -> Expression:
        """In terms of its variables. Each term on the way is computed once."""
        return self.formula.linked({term.reference: term.formula for term in self.formulas_behind})

    @cached_property
    def constant(self) -> float | None:
        """Its value, if it depends on nothing."""
        return None if self.formula.names else np.float64(self.formula.evaluate({}))

    @cached_property
    def by_reference(self) -> Mapping[str, "Term"]:
        return {item.reference: item for item in self.inputs}

    @cached_property
    def formula_inputs(self) -> tuple["Term", ...]:
        """The inputs that are not variables."""
        return tuple(item for item in self.by_reference.values() if not isinstance(item, Variable))

    @cached_property
    def formulas_behind(self) -> tuple["Term", ...]:
        """These and theirs, each after its own."""
        return tuple(functions_behind(self.inputs).values())

    @cached_property
    def name_alone(self) -> str | None:
        """The variable's name, if the term is one."""
        return None

    def named(self, name: str) -> "Term":
        """The same formula with a name, by which ``interval`` and ``propagate`` know it.

        >>> from templfit import unbinned as u
        >>> (0.02 * u.Parameter("mass", 125)).named("width")
        width
        """
        _check_name(name)
        if self.name:
            return Term(quote(self.name), (self,), name)
        return Term(self.text, self.inputs, name)

    @staticmethod
    def applied(operation: str, *operands: "Argument") -> "Term":
        """One of the elementary operations of formulas."""
        terms = [as_term(item) for item in operands]
        texts = [quote(term.reference) if term.name or term.inputs else f"({term.text})" for term in terms]
        return Term(written_out(operation, texts), tuple(term for term in terms if term.name or term.inputs))

    __add__ = _operator("term + other")
    __sub__ = _operator("term - other")
    __mul__ = _operator("term * other")
    __truediv__ = _operator("term / other")
    __pow__ = _operator("term ^ other")
    __radd__ = _operator("other + term")
    __rsub__ = _operator("other - term")
    __rmul__ = _operator("other * term")
    __rtruediv__ = _operator("other / term")
    __rpow__ = _operator("other ^ term")

    def __neg__(self) -> "Term":
        return formula("-term", term=self)

    def __repr__(self) -> str:
        return TermWriter([self]).text(self)


Argument = Term | float
Operand = TypeVar("Operand", bound=Term | Complex)


class Variable(Term):
    """A term without inputs. Two with the same name and ``declaration`` are one variable."""

    name: str

    def __init__(self, name: str, declaration: Mapping[str, JsonLike]) -> None:
        _check_name(name)
        stated = {key: value for key, value in declaration.items() if value is not None}
        self.declaration: Mapping[str, JsonLike] = {"name": name, **stated}
        super().__init__(quote(name), (), name)

    @cached_property
    def variables(self) -> Mapping[str, "Variable"]:
        return {self.name: self}

    @cached_property
    def name_alone(self) -> str:
        return self.name


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not name or "`" in name:
        raise InputError(f"a variable's name must be text without backticks, not {name!r}")


def finite(value: object, what: str) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{what} must be a finite number, not {value!r}")
    return float(value)


def as_term(argument: object) -> Term:
    if isinstance(argument, Term):
        return argument
    if isinstance(argument, str):
        raise InputError(f"the text {argument!r} is not an argument; write formula(text, variables...)")
    if isinstance(argument, Complex):
        raise InputError(f"an argument is complex; {_TO_REAL}")
    return Term(repr(finite(argument, "an argument")))


def merged_variables(groups: Iterable[Mapping[str, Variable]]) -> dict[str, Variable]:
    """One name is one variable."""
    merged: dict[str, Variable] = {}
    for group in groups:
        if not merged:
            merged.update(group)
            continue
        for name, variable in group.items():
            first = merged.setdefault(name, variable)
            if first is not variable and first.declaration != variable.declaration:
                raise InputError(f"two different variables are named {name!r}")
    return merged


def functions_behind(terms: Iterable[Term]) -> dict[str, Term]:
    """These terms and all behind them but the variables, by reference. Each follows its inputs."""
    functions: dict[str, Term] = {}
    for term in inputs_first(terms, attrgetter("inputs")):
        if not isinstance(term, Variable):
            _add_input(functions, term)
    return functions


def _add_input(known: dict[str, Term], term: Term) -> None:
    """One name is one function."""
    first = known.setdefault(term.reference, term)
    if isinstance(first, Variable) != isinstance(term, Variable):
        raise InputError(f"{term.reference!r} is the name of both a function and a variable")
    if first.text != term.text and first.formula != term.formula:
        raise InputError(f"two different functions are named {term.reference!r}")


def formula(text: str, /, *variables: Argument | Complex, **named: Any) -> Term:
    """A formula of variables and other formulas. It names them by their own names, by keywords, or as @0 or x[0].

    It may use complex numbers as ``amplitude`` does, but its value must be real.

    >>> from templfit import unbinned as u
    >>> u.formula("sqrt(@0^2 + b^2)", u.Parameter("noise", 1), b=0.1 * u.Parameter("mass", 90))
    sqrt(noise^2 + (0.1 * mass)^2)
    """
    if is_complex_formula(text, [*variables, *named.values()]):
        value = amplitude(text, *variables, **named)
        if not value.is_real:
            raise InputError(f"the formula {shorten(text)!r} is complex; {_TO_REAL}, or write amplitude(...)")
        return as_term(value.real)
    given = [as_term(item) for item in variables]
    by_keyword = {name: as_term(item) for name, item in named.items()}
    by_reference: dict[str, Term] = {}
    used: list[Term] = []

    def written(name: str) -> str:
        term = by_keyword.get(name) or _find(name, given)
        if term is None and name in CONSTANTS:
            return repr(CONSTANTS[name])
        if term is None:
            raise _not_given(text, name, given, by_keyword)
        if not term.name and term.constant is not None:
            return term.text if len(term.formula.steps) == 1 else f"({term.text})"
        _add_input(by_reference, term)
        used.append(term)
        return quote(term.reference)

    numbered = _with_quoted_positions(text)
    is_one_name = len(parse(numbered).steps) == 1
    whole = replace_names(numbered, written)
    if is_one_name and used:
        return used[0]
    return Term(whole, tuple(used)) if used else _folded(Term(whole))


def amplitude(text: str, /, *variables: Argument | Complex, **named: Any) -> Complex:
    """A formula with a complex value. It has numbers such as 2i, and complex, polar, real, imag, conj, norm and arg.

    >>> from templfit import unbinned as u
    >>> u.amplitude("exp(1i * phase)", u.Parameter("phase", 0)).imag
    sin(phase)
    """
    given = [_as_operand(item) for item in variables]
    by_keyword = {name: _as_operand(item) for name, item in named.items()}

    def value_of(name: str) -> Argument | Complex:
        found = by_keyword.get(name) or _find(name, given)
        if found is None and name not in CONSTANTS:
            raise _not_given(text, name, given, by_keyword)
        if isinstance(found, Term) and not found.name and found.constant is not None:
            return float(found.constant)
        return found or CONSTANTS[name]

    return Complex.of(complex_value(_with_quoted_positions(text), value_of))


def is_complex_formula(text: str, arguments: Iterable[object]) -> bool:
    """Whether complex numbers occur in it, whatever its value."""
    return any(isinstance(item, Complex | complex) for item in arguments) or is_complex_text(text)


def _as_operand(item: object) -> Term | Complex:
    return Complex.of(item) if isinstance(item, Complex | complex) else as_term(item)


def _with_quoted_positions(text: str) -> str:
    return re.sub(r"@\d+", r"`\g<0>`", text)


def _real_terms(given: Iterable[Term | Complex]) -> list[Term]:
    parts = (part for item in given for part in ((item.real, item.imag) if isinstance(item, Complex) else (item,)))
    return [part for part in parts if isinstance(part, Term)]


def _not_given(text: str, name: str, given: Iterable[Term | Complex], keywords: Iterable[str]) -> InputError:
    known = [*keywords, *(other for item in _real_terms(given) for other in item.variables)]
    return InputError(f"the formula {text!r} uses {name!r}, which is not given{suggest(name, known)}")


def _find(name: str, given: Sequence[Operand]) -> Operand | Variable | None:
    """What a name stands for among the positional arguments of a formula."""
    by_position = re.fullmatch(r"@(\d+)|x\[(\d+)\]", name)
    for item in given:
        if item.name == name:
            return item
    for term in _real_terms(given):
        if name in term.variables:
            return term.variables[name]
    position = int(by_position[1] or by_position[2]) if by_position else len(given)
    return given[position] if position < len(given) else None


def _folded(term: Term) -> Term:
    """A formula of numbers as one number, so that a chain of them does not grow."""
    value = term.constant
    return as_term(value) if value is not None and math.isfinite(value) else term


class TermWriter:
    """The texts of some arguments, and the named formulas that these need, as a workspace holds them.

    A formula is written where it is used only if it has no name and that is its one use.
    """

    def __init__(self, arguments: Iterable[Term]) -> None:
        roots = [term for term in arguments if term.name or term.inputs]
        shared = {term.reference for term in used_twice(roots, attrgetter("inputs"))}
        self.formulas: dict[str, str] = {}
        self._in_place: dict[str, str] = {}
        for reference, term in functions_behind(roots).items():
            text = replace_names(term.text, self._as_input)
            if term.name or reference in shared or _bracket_depth(text) > _DEEPEST_IN_PLACE:
                self.formulas[reference] = text
            else:
                self._in_place[reference] = text

    def _as_input(self, name: str) -> str:
        return f"({self._in_place[name]})" if name in self._in_place else quote(name)

    def text(self, term: Term) -> str:
        if not term.name and not term.inputs:
            return term.text
        return self._in_place.get(term.reference) or quote(term.reference)


def _bracket_depth(text: str) -> int:
    steps = (1 if sign == "(" else -1 for sign in re.findall(r"[()]", text))
    return max(itertools.accumulate(steps), default=0)


class Linker:
    """Gives the terms of a workspace their inputs. Terms with the same text become one."""

    def __init__(self, variables: Mapping[str, Variable], formulas: Mapping[str, Expression]) -> None:
        """Each of the ``formulas`` follows those that it uses."""
        self.by_name: dict[str, Term] = dict(variables)
        self._by_text: dict[str, Term] = {}
        for name, expression in formulas.items():
            self.by_name[name] = Term(expression.text, self._inputs(expression), name)

    def _inputs(self, expression: Expression) -> tuple[Term, ...]:
        return tuple(self.by_name[name] for name in expression.names)

    def linked(self, term: Term) -> Term:
        if term.text not in self._by_text:
            inputs = self._inputs(term.formula)
            is_one_name = len(inputs) == len(term.formula.steps) == 1
            self._by_text[term.text] = inputs[0] if is_one_name else Term(term.text, inputs)
        return self._by_text[term.text]
