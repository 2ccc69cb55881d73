"""A density multiplied out, as far as that parts its parameters and its observables from each other."""

from collections.abc import Iterable
from functools import partial

from templfit.model.pdfs.graph import inputs_first
from templfit.model.pdfs.integrals.nodes import Graph, Node, whole_power
from templfit.model.pdfs.terms import Names

Product = tuple[int, ...]  # of nodes that stay whole, in rising order
Polynomial = dict[Product, float]  # with the factor of each product

_MOST_TERMS = 5000
_MOST_STILL_TERMS = 64  # A longer sum, such as an acceptance, is integrated more quickly on a grid.
_HIGHEST_POWER = 16
_SUMS = ("+", "-", "negative")


def expanded(graph: Graph, root: int, parts_observables: bool) -> Polynomial:
    """Unless it ``parts_observables``, all that is still stays whole."""
    return _Expansion(graph, parts_observables).of(root)


class _Expansion:
    def __init__(self, graph: Graph, parts_observables: bool) -> None:
        self._graph = graph
        self._parts_observables = parts_observables
        self._found: dict[int, Polynomial] = {}
        self._too_long: set[int] = set()

    def of(self, root: int) -> Polynomial:
        for number in inputs_first([root], self._operands_to_expand):
            if number not in self._found:
                self._found[number] = self._polynomial(number) or {(number,): 1.0}
        return self._found[root]

    def _is_mixed(self, node: Node) -> bool:
        return bool(node.observables) and (node.moves or (self._parts_observables and len(node.observables) > 1))

    def _operands_to_expand(self, number: int) -> tuple[int, ...]:
        node = self._graph[number]
        is_arithmetic = node.operation in (*_SUMS, "*", "/", "pow")
        return node.operands if is_arithmetic and self._is_mixed(node) and number not in self._found else ()

    def _polynomial(self, number: int) -> Polynomial | None:
        """None if the node stays whole."""
        node = self._graph[number]
        if isinstance(node.leaf, float):
            return {(): node.leaf}
        if not self._is_mixed(node):
            return None
        is_long_sum = node.operation in _SUMS and not node.moves and not self._too_long.isdisjoint(node.operands)
        found = None if is_long_sum else self._by_operation(node)
        if is_long_sum or len(found or ()) > (_MOST_TERMS if node.moves else _MOST_STILL_TERMS):
            self._too_long.add(number)
            return None
        return None if found is None or self._frees_nothing(node, found) else found

    def _by_operation(self, node: Node) -> Polynomial | None:
        if node.operation == "exp":
            return self._exponential(node.operands[0]) if self._parts_observables else None
        if node.operation not in (*_SUMS, "*", "/", "pow"):
            return None
        first = self._found[node.operands[0]]
        last = self._found[node.operands[-1]]
        if node.operation == "negative":
            return _sum({}, first, -1.0)
        if node.operation in _SUMS:
            return _sum(first, last, 1.0 if node.operation == "+" else -1.0)
        if node.operation == "*":
            return _product(first, last)
        if node.operation == "/":
            return _product(first, self._inverse(node.operands[1]))
        power = whole_power(self._graph[node.operands[1]])
        return _power(first, power) if 0 < power <= _HIGHEST_POWER else None

    def _inverse(self, number: int) -> Polynomial:
        inverse = partial(self._graph.applied, "/", 1.0)
        (product, factor), *others = self._found[number].items()
        if others or not factor:
            return {(inverse(number),): 1.0}
        return {tuple(sorted(map(inverse, product))): 1 / factor}

    def _frees_nothing(self, node: Node, found: Polynomial) -> bool:
        """Whether a part of the node is as hard to integrate as all of it."""
        if not node.moves:
            return False
        parts = (self._graph[number] for number in {number for product in found for number in product})
        return any(part.observables == node.observables and part.parameters == node.parameters for part in parts)

    def _exponential(self, exponent: int) -> Polynomial | None:
        """The exponential of a sum is a product."""
        graph = self._graph
        summands: dict[int, dict[Names, int]] = {}
        for number in inputs_first([exponent], self._linear_operands):
            summands[number] = self._summands(number, summands)
        groups = summands[exponent]
        if sum(map(len, groups)) > len(graph[exponent].observables) or len(groups.keys() - {Names()}) < 2:
            return None
        return {tuple(sorted(graph.applied("exp", number) for number in groups.values())): 1.0}

    def _linear_operands(self, number: int) -> Iterable[int]:
        """Those in which a node of several observables is linear."""
        node = self._graph[number]
        if len(node.observables) < 2:
            return ()
        if node.operation in _SUMS:
            return node.operands
        observed = [item for item in node.operands if self._graph[item].observables]
        is_scaled = node.operation == "*" or (node.operation == "/" and observed[0] == node.operands[0])
        return observed if is_scaled and len(observed) == 1 else ()

    def _summands(self, number: int, known: dict[int, dict[Names, int]]) -> dict[Names, int]:
        """Nodes that add up to this one, by their observables."""
        graph = self._graph
        node = graph[number]
        operands = list(self._linear_operands(number))
        if not operands:
            return {node.observables: number}
        first = known[operands[0]]
        if len(operands) == 1:
            return {
                names: graph.applied(node.operation, *(part if item in operands else item for item in node.operands))
                for names, part in first.items()
            }
        both = dict(first)
        for names, part in known[operands[1]].items():
            both[names] = graph.applied(node.operation, first.get(names, 0.0), part)
        return both


def _sum(left: Polynomial, right: Polynomial, sign: float) -> Polynomial:
    total = left.copy()
    for product, factor in right.items():
        total[product] = total.get(product, 0.0) + sign * factor
    return total


def _power(base: Polynomial, power: int) -> Polynomial | None:
    result: Polynomial | None = base
    for _ in range(power - 1):
        result = _product(result, base)
    return result


def _product(left: Polynomial | None, right: Polynomial) -> Polynomial | None:
    """None if it would be too long."""
    if left is None or len(left) * len(right) > 2 * _MOST_TERMS:
        return None
    total: Polynomial = {}
    for first, first_factor in left.items():
        for second, second_factor in right.items():
            product = tuple(sorted(first + second))
            total[product] = total.get(product, 0.0) + first_factor * second_factor
    return total
