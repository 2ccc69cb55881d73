"""The integral of a function over a variable, as a weighted sum of its values."""

from collections.abc import Mapping

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.rootgraph.graph import Graph
from templfit.formats.rootgraph.variables import Span, Variables

# The rule is fixed when the file is read, so it is tried at the start and all over the ranges of the parameters.
_TRIAL_POINTS = 32
_TOLERANCE = 1e-8
# Panels, and Gauss-Legendre nodes in each.
_RULES = ((1, 4), (1, 12), (4, 12), (16, 12), (48, 12))
_FINEST_RULE = (401, 12)


def integrated(graph: Graph, variables: Variables, owner: str, text: str, spans: Mapping[str, Span]) -> str:
    """The term for the integral of a formula over these ranges. New functions are named after ``owner``."""
    for variable, span in spans.items():
        text = graph.define(owner, _integral(graph, variables, text, variable, span))
    return text


def _integral(graph: Graph, variables: Variables, text: str, variable: str, span: Span) -> str:
    breaks = graph.steps(text, variable, span)
    if graph.is_stepwise(text, variable):
        nodes, weights = _rule(breaks, panels=1, order=1)
    else:
        nodes, weights = _settled_rule(graph, variables, text, variable, breaks)
    points = zip(nodes.tolist(), weights.tolist(), strict=True)
    return " + ".join(f"{weight!r} * ({graph.at(text, {variable: node})})" for node, weight in points)


def _settled_rule(graph: Graph, variables: Variables, text: str, variable: str, breaks: Array) -> tuple[Array, Array]:
    trials = _trial_points(variables, sorted(graph.variables(text) - {variable}))

    def by_rule(nodes: Array, weights: Array) -> Array:
        values = graph.evaluate(text, {**trials, variable: nodes[:, None]})
        return np.asarray(weights @ np.broadcast_to(values, (len(nodes), _TRIAL_POINTS)))

    right = by_rule(*_rule(breaks, *_FINEST_RULE))
    usable = np.isfinite(right)
    for panels, order in _RULES:
        nodes, weights = _rule(breaks, panels, order)
        if usable[0] and np.allclose(by_rule(nodes, weights)[usable], right[usable], rtol=_TOLERANCE, atol=0):
            return nodes, weights
    raise InputError(
        f"the integral over {variable!r} does not settle to {_TOLERANCE} all over the ranges of its parameters: "
        "the function has a jump, a kink or a narrow peak"
    )


def _rule(breaks: Array, panels: int, order: int) -> tuple[Array, Array]:
    ends = np.union1d(breaks, np.linspace(breaks[0], breaks[-1], panels + 1))
    half_widths = np.diff(ends)[:, None] / 2
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (ends[:-1, None] + half_widths * (1 + nodes)).ravel(), (half_widths * weights).ravel()


def _trial_points(variables: Variables, names: list[str]) -> dict[str, Array]:
    """The start comes first. An open range is tried as far from the start as that is from 0, or by 1."""
    generator = np.random.default_rng(0)
    trials = {}
    for name in names:
        start = variables.start(name)
        trials[name] = np.full(_TRIAL_POINTS, start)
        if name not in variables.constants:
            reach = max(abs(start), 1.0)
            low, high = variables.range(name)
            low = start - reach if low is None else low
            high = start + reach if high is None else high
            trials[name][1:] = generator.uniform(low, high, _TRIAL_POINTS - 1)
    return trials
