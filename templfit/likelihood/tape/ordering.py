"""The nodes of a graph in the order in which the engine runs them, as flat tables."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array, starts_of
from templfit.engine.loops.codes import Code
from templfit.engine.tables import Tape
from templfit.likelihood.tape.graph import Graph
from templfit.likelihood.tape.special import SpecialRun


class _Run(NamedTuple):
    """What the nodes of a run have in common."""

    depth: int
    code: Code
    function: str
    varying: tuple[bool, ...]  # by operand, for a special function


def tape_of(graph: Graph, results: Sequence[int]) -> Tape:
    """``results`` are the nodes of the formulas."""
    arguments = sorted(graph.parameters)
    if len(graph.nodes) == len(arguments):
        return _tape_of_parameters(graph, arguments, results)
    inputs = [*(graph.parameters[position] for position in arguments), *graph.constants]
    runs = _runs(graph)
    order = [*inputs, *chain.from_iterable(runs.values())]
    places = np.argsort(order)
    nodes = [graph.nodes[number] for number in order]

    constants = np.zeros(len(nodes))
    constants[len(arguments) : len(inputs)] = list(graph.constants.values())
    run_starts = len(inputs) + _starts(runs.values())
    edge_starts = _starts(node.operands for node in nodes)
    operands = places[_flat(node.operands for node in nodes)]
    coefficients = np.zeros(len(operands))
    is_sum = np.array([node.code is Code.SUM for node in nodes], bool)
    coefficients[is_sum.repeat(np.diff(edge_starts))] = list(chain.from_iterable(node.coefficients for node in nodes))

    specials = {}
    for number, run in enumerate(runs):
        if run.code is Code.SPECIAL:
            members = slice(run_starts[number], run_starts[number + 1])
            specials[number] = SpecialRun(run.function, run.varying, members, edge_starts[members], operands)

    behind = _arguments_behind(graph, inputs[: len(arguments)])
    slope_starts = _starts(behind[number] for number in order)
    result_nodes = places[list(results)]
    counts = np.diff(slope_starts)[result_nodes]
    return Tape(
        arguments=np.array(arguments, np.intp),
        constants=constants,
        run_starts=run_starts,
        run_codes=np.array([run.code for run in runs], np.intp),
        specials=specials,
        edge_starts=edge_starts,
        operands=operands,
        coefficients=coefficients,
        slope_starts=slope_starts,
        slope_arguments=_flat(behind[number] for number in order),
        places=places,
        results=result_nodes,
        result_slopes=np.arange(counts.sum()) + (slope_starts[result_nodes] - starts_of(counts)[:-1]).repeat(counts),
    )


def _tape_of_parameters(graph: Graph, arguments: Sequence[int], results: Sequence[int]) -> Tape:
    """The same if each formula is just a parameter, as in most pdfs."""
    count = len(arguments)
    places = np.array([graph.parameters[position] for position in arguments], np.intp).argsort()
    result_nodes = places[list(results)]
    return Tape(
        arguments=np.array(arguments, np.intp),
        constants=np.zeros(count),
        run_starts=np.array([count], np.intp),
        run_codes=places[:0],
        specials={},
        edge_starts=np.zeros(count + 1, np.intp),
        operands=places[:0],
        coefficients=np.zeros(0),
        slope_starts=np.arange(count + 1),
        slope_arguments=np.arange(count),
        places=places,
        results=result_nodes,
        result_slopes=result_nodes,
    )


def _runs(graph: Graph) -> dict[_Run, list[int]]:
    """Nodes of the same kind and depth go together, so that a loop or a call to Python serves them all."""
    runs: dict[_Run, list[int]] = {}
    depths = [0] * len(graph.nodes)
    for number, node in enumerate(graph.nodes):
        if node.code is Code.INPUT:
            continue
        depths[number] = 1 + max(map(depths.__getitem__, node.operands), default=0)
        varying = tuple(operand not in graph.constants for operand in node.operands) if node.function else ()
        runs.setdefault(_Run(depths[number], node.code, node.function, varying), []).append(number)
    return dict(sorted(runs.items()))


def _arguments_behind(graph: Graph, argument_nodes: Sequence[int]) -> list[list[int]]:
    """By node, rising."""
    behind: list[list[int]] = [[] for _ in graph.nodes]
    for argument, number in enumerate(argument_nodes):
        behind[number] = [argument]
    for number, node in enumerate(graph.nodes):
        if node.operands:
            behind[number] = sorted(set(chain.from_iterable(map(behind.__getitem__, node.operands))))
    return behind


def _starts(lists: Iterable[Sequence[int]]) -> Array:
    return starts_of(list(map(len, lists)))


def _flat(lists: Iterable[Iterable[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.intp)
