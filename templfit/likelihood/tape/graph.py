"""Formulas as one graph, in which nothing is computed twice, and nothing constant more than once."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from templfit.engine.compiled import constant_node
from templfit.engine.loops.codes import Code
from templfit.expression import CONSTANTS, OPERATIONS, Expression, constant_formulas
from templfit.expression.operations import Course
from templfit.likelihood.parameters import Names

# A sum of this many terms is one node, which rounds differently than its text. Shorter ones are taken step by step,
# since a switch or a root may rely on 1 - 0.1 * x being exactly 0 at 10.
_LONG_SUM = 4

_CODES = {name.lower(): code for name, code in Code.__members__.items()} | {
    "/": Code.DIVIDE,
    "?:": Code.CHOOSE,
    "<": Code.LESS,
    "<=": Code.LESS_EQUAL,
    "==": Code.EQUAL,
    "!=": Code.UNEQUAL,
}
_MIRRORED = {">": "<", ">=": "<="}

Operand = int | float  # the number of a node, or a constant
Term = list[Operand]  # factors, in the order of the text
Polynomial = list[Term]  # terms, likewise; it becomes a node only when nothing more can join it


class Node(NamedTuple):
    code: Code
    operands: tuple[int, ...] = ()
    coefficients: tuple[float, ...] = ()  # of a sum
    function: str = ""  # the operation of a special node


class Graph:
    def __init__(self, names: Names, declared: Mapping[str, Expression]) -> None:
        """In ``declared``, each formula comes after those that it uses."""
        self._names = names
        self._declared = constant_formulas(CONSTANTS, names.sizes) | dict(declared)
        self._ranks = {name: rank for rank, name in enumerate(self._declared)}
        self.named: dict[str, Expression] = {}  # those in use
        self.nodes: list[Node] = []  # each after its operands
        self.parameters: dict[int, int] = {}  # their nodes, by position
        self.constants: dict[int, float] = {}  # by node
        self.switches: list[int] = []  # the nodes whose values change only where a formula can jump
        self._numbers: dict[Node | str, int] = {}  # of the nodes; a constant goes by its digits
        self._by_name: dict[str, Operand] = {}
        self._monomials: dict[tuple[int, ...], int] = {}

    def add(self, formula: Expression) -> int:
        """The node of its value."""
        self._learn_names(formula)
        return self._node_of(self._record(formula, self._by_name))

    def placeholder(self, positions: Iterable[int]) -> int:
        """A node that depends on these parameters, for a value that is computed elsewhere."""
        operands = tuple(map(self._parameter, positions))
        return self._stored(Node(Code.SUM, operands, (0.0,) * len(operands)))

    def _learn_names(self, formula: Expression) -> None:
        missing = set()
        pending = formula.names
        while pending:
            name = pending.pop()
            if name in self._by_name or name in missing:
                continue
            if name in self._declared:
                missing.add(name)
                pending += self._declared[name].names
            else:
                self._by_name[name] = self._parameter(self._names.position(name))
        for name in sorted(missing, key=self._ranks.__getitem__):
            self.named[name] = self._declared[name]
            self._by_name[name] = self._record(self.named[name], self._by_name)

    def _record(self, formula: Expression, by_name: Mapping[str, Operand]) -> Operand:
        stack: list[Operand | Polynomial] = []
        kept: dict[str, Operand] = {}
        for step in formula.steps:
            if step[0] == "name":
                stack.append(by_name[step[1]])
            elif step[0] == "number":
                stack.append(float(step[1]))
            elif step[0] == "apply":
                self._apply(step[1], stack)
            elif step[0] == "keep":
                kept[step[1]] = self._completed(stack.pop())
            elif step[0] == "kept":
                stack.append(kept[step[1]])
            else:
                definition = step[1]
                given = dict(zip(definition.parameters, self._take(stack, len(definition.parameters)), strict=True))
                stack.append(self._record(definition.body, given))
        return self._completed(stack.pop())

    def _apply(self, operation: str, stack: list[Operand | Polynomial]) -> None:
        if operation == "*":
            factor = stack.pop()
            polynomial = self._single_term(stack[-1])
            stack[-1] = polynomial
            polynomial[0].append(self._completed(factor))
        elif operation in ("+", "-"):
            term = self._single_term(stack.pop())[0]
            if operation == "-":
                term.append(-1.0)
            left = stack[-1]
            if isinstance(left, list):
                left.append(term)
            else:
                stack[-1] = [[left], term]
        elif operation == "negative":
            polynomial = self._single_term(stack[-1])
            stack[-1] = polynomial
            polynomial[0].append(-1.0)
        else:
            stack.append(self._function(operation, *self._take(stack, OPERATIONS[operation].arity)))

    def _take(self, stack: list[Operand | Polynomial], count: int) -> list[Operand]:
        operands = [self._completed(stack.pop()) for _ in range(count)]
        return operands[::-1]

    def _single_term(self, item: Operand | Polynomial) -> Polynomial:
        """The same as one term, which the caller may then extend."""
        if not isinstance(item, list):
            return [[item]]
        return item if len(item) == 1 else [[self._completed(item)]]

    def _completed(self, item: Operand | Polynomial) -> Operand:
        if not isinstance(item, list):
            return item
        if len(item) < _LONG_SUM:
            return reduce(self._sum, [reduce(self._product, term) for term in item])
        return self._long_sum(item)

    def _long_sum(self, polynomial: Polynomial) -> Operand:
        operands = []
        coefficients = []
        constant = 0.0
        for term in polynomial:
            coefficient = 1.0
            factors = []
            for factor in term:
                if isinstance(factor, int):
                    factors.append(factor)
                else:
                    coefficient *= factor
            if factors:
                operands.append(self._monomial(tuple(factors)))
                coefficients.append(coefficient)
            else:
                constant += coefficient
        if not operands:
            return constant
        return self._stored(Node(Code.SUM, (*operands, self._node_of(constant)), (*coefficients, 1.0)))

    def _monomial(self, factors: tuple[int, ...]) -> int:
        if factors not in self._monomials:
            term: Term = list(factors)
            self._monomials[factors] = self._node_of(reduce(self._product, term))
        return self._monomials[factors]

    def _sum(self, a: Operand, b: Operand) -> Operand:
        if _are_constant(a, b):
            return a + b
        return self._stored(Node(Code.SUM, self._either_order(a, b), (1.0, 1.0)))

    def _product(self, a: Operand, b: Operand) -> Operand:
        if _are_constant(a, b):
            return a * b
        return self._stored(Node(Code.PRODUCT, self._either_order(a, b)))

    def _either_order(self, a: Operand, b: Operand) -> tuple[int, int]:
        first = self._node_of(a)
        second = self._node_of(b)
        return (first, second) if first < second else (second, first)

    def _function(self, operation: str, *operands: Operand) -> Operand:
        # Logic is given only 0 and 1, so it is arithmetic, which also holds for softened truths.
        match operation, operands:
            case "&&", [a, b]:
                return self._product(a, b)
            case "||", [a, b]:
                return self._sum(self._sum(a, b), self._product(self._product(a, b), -1.0))
            case "!", [a]:
                return self._sum(1.0, self._product(a, -1.0))
            case ">" | ">=", [a, b]:
                return self._function(_MIRRORED[operation], b, a)
            case "?:", [float(condition), if_true, if_false]:
                return if_true if condition else if_false
            case "pow", [base, float(2.0)]:
                return self._product(base, base)
            case "fmod", [a, b]:
                return self._native(Code.FMOD, a, b, self._function("trunc", self._function("/", a, b)))
            case "atan2", [a, _]:
                self._function("<", a, 0.0)  # It jumps where this switch does.
        if operation in _CODES:
            return self._native(_CODES[operation], *operands)
        return self._special(operation, *operands)

    def _native(self, code: Code, *operands: Operand) -> Operand:
        if _are_constant(*operands):
            return constant_node(code, *operands)
        return self._stored(Node(code, tuple(map(self._node_of, operands))), is_switch=code >= Code.LESS)

    def _special(self, name: str, *operands: Operand) -> Operand:
        operation = OPERATIONS[name]
        if _are_constant(*operands):
            with np.errstate(all="ignore"):
                return float(operation.function(*map(np.float64, operands)))
        node = Node(Code.SPECIAL, tuple(map(self._node_of, operands)), function=name)
        return self._stored(node, is_switch=operation.course is Course.STEPS)

    def _stored(self, node: Node, is_switch: bool = False) -> int:
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
            if is_switch:
                self.switches.append(number)
        return number

    def _node_of(self, operand: Operand) -> int:
        if isinstance(operand, int):
            return operand
        number = self._numbers.setdefault(operand.hex(), len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(_INPUT)
            self.constants[number] = operand
        return number

    def _parameter(self, position: int) -> int:
        if position not in self.parameters:
            self.parameters[position] = len(self.nodes)
            self.nodes.append(_INPUT)
        return self.parameters[position]


_INPUT = Node(Code.INPUT)


def _are_constant(*operands: Operand) -> bool:
    return int not in map(type, operands)
