"""Which symbols a card's likelihood depends on."""

from collections.abc import Iterable, Mapping

from templfit.expression import quote
from templfit.formats.rootgraph.graph import Graph
from templfit.model.declaration import Declaration


def names_in_channels(declaration: Declaration) -> set[str]:
    used: set[str] = set()
    for channel in declaration.all_channels:
        used.update(*(use.pdf.names for use in channel.pdf_uses()))
    for sample in (sample for channel in declaration.channels for sample in channel.samples):
        used.update(modifier.name for modifier in sample.modifiers if modifier.names_parameter)
        used.update(*(formula.names for modifier in sample.others for formula in modifier.formulas()))
    return used


def names_behind(names: Iterable[str], formulas: Mapping[str, str]) -> set[str]:
    """These, and all that their formulas use."""
    used = set(names)
    graph = Graph(formulas, formulas.__getitem__)
    return used.union(*map(graph.uses, graph.behind(" + ".join(["0", *map(quote, used)]))))
